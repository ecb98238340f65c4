// What the JSON writers share. It includes a heavy header, so nothing else should include it.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "analysis/job.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::report::json {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// A whole number has no decimal point.
inline Json number(double value) {
  return value == std::floor(value) && std::abs(value) < 0x1p63 ? Json(static_cast<int64_t>(value))
                                                                : Json(value);
}

Json array_of(const auto& items, auto convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

/// Outermost first, named as in folded stacks.
inline Json frame_names(const std::vector<const analysis::Symbol*>& frames) {
  return array_of(frames, [](const analysis::Symbol* symbol) { return symbol->name; });
}

inline void add_site(Json& entry, const analysis::Site& site) {
  entry["site"] = site.place();
  entry["via"] = or_null(site.via);
  entry["frames"] = array_of(std::vector(site.frames.rbegin(), site.frames.rend()),
                             [](const analysis::Symbol* symbol) { return symbol->text(); });
}

/// What the evidence covers, of a whole job and of one process.
Json coverage_json(const analysis::Job& job);
Json coverage_json(const analysis::Job& job, const analysis::Process& process);

/// ASCII, so that it is harmless on a terminal. Bytes that are not UTF-8 become U+FFFD.
inline std::string dumped(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace memtally::report::json
