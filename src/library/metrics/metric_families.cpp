#include "library/metrics/metric_families.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <set>

namespace memtally::library {
namespace {

/// Appends the words of `text` in lower case, each followed by an underscore.
void append_words(std::string& name, std::string_view text) {
  for (const char c : text) {
    if (absl::ascii_isalnum(c))
      name += absl::ascii_tolower(c);
    else if (!name.ends_with('_'))
      name += '_';
  }
  if (!name.ends_with('_')) name += '_';
}

std::string metric_stem(const CounterSpec& spec) {
  std::string stem = absl::ascii_isdigit(spec.category.front()) ? "_" : "";
  append_words(stem, spec.category);
  append_words(stem, spec.name);
  if (spec.counter_class == CounterClass::delta && stem.ends_with("_total_"))
    stem.resize(stem.rfind("total_"));
  std::string units;
  append_words(units, "_" + spec.units);
  if (stem.find(units) == std::string::npos) stem += units.substr(1);
  if (stem.size() > 1) stem.pop_back();
  return stem;
}

}  // namespace

std::vector<prometheus::MetricFamily> metric_families(const std::vector<CounterReading>& readings) {
  std::set<std::string> taken;
  std::vector<prometheus::MetricFamily> families;
  for (const CounterReading& reading : readings) {
    const CounterInfo& info = reading.info;
    const bool is_delta = info.spec.counter_class == CounterClass::delta;
    const char* const suffix = is_delta ? "_total" : "";
    std::string stem = metric_stem(info.spec);
    // prometheus-cpp adds figures of its own under this prefix.
    if (stem.starts_with("exposer_")) stem.insert(0, "_");
    while (!taken.insert(stem + suffix).second) stem += fmt::format("_uid{}", info.first_uid);

    prometheus::MetricFamily& family = families.emplace_back();
    family.name = stem + suffix;
    // prometheus-cpp writes the help as it is, and a stray backslash would spoil the whole scrape.
    family.help = absl::StrReplaceAll(info.spec.description, {{"\\", "\\\\"}});
    family.type = is_delta ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    for (size_t core = 0; core < reading.values.size(); ++core) {
      prometheus::ClientMetric& metric = family.metric.emplace_back();
      if (info.cores) metric.label.push_back({"core", std::to_string(core)});
      (is_delta ? metric.counter.value : metric.gauge.value) =
          static_cast<double>(reading.values[core]) * info.spec.multiplier;
    }
  }
  return families;
}

}  // namespace memtally::library
