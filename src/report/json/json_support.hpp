// What the JSON writers share. It includes a heavy header, so nothing else should include it.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "analysis/job.hpp"
#include "report/sections/sections.hpp"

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

/// An object for each row, with the columns that have a key.
Json rows_json(const Table& table);

/// What the evidence covers, of a whole job and of one process.
Json coverage_json(const analysis::Job& job);
Json coverage_json(const analysis::Job& job, const analysis::Process& process);

Json span_json(const analysis::RunSpan& span);

/// ASCII, so that it is harmless on a terminal. Bytes that are not UTF-8 become U+FFFD.
inline std::string dumped(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace);
}

}  // namespace memtally::report::json
