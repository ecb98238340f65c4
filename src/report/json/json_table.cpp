// Draws any section as JSON.
#include "report/json/json_support.hpp"

namespace memtally::report::json {

Json rows_json(const Table& table) {
  return array_of(table.rows, [&](const Row& row) {
    Json entry = Json::object();
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string key(table.columns[i].key);
      const auto add = [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, analysis::Site>) {
          entry[key] = value.place();
          entry["via"] = or_null(value.via);
          entry["frames"] = array_of(std::vector(value.frames.rbegin(), value.frames.rend()),
                                     std::mem_fn(&analysis::Symbol::text));
        } else if constexpr (std::is_same_v<T, std::monostate>) {
          entry[key] = nullptr;
        } else if constexpr (std::is_same_v<T, double>) {
          entry[key] = number(value);
        } else {
          entry[key] = value;
        }
      };
      if (!key.empty()) std::visit(add, row[i].value);
    }
    return entry;
  });
}

}  // namespace memtally::report::json
