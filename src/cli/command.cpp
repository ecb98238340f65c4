#include "cli/command.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/size.hpp"

namespace memtally::cli {
namespace {

std::vector<Command>& registry() {
  static std::vector<Command> all;
  return all;
}

template <class T>
std::optional<T> parsed(const Arguments& arguments, const std::string& option,
                        std::optional<T> (*parse)(std::string_view), std::string_view expected) {
  const auto text = arguments.text(option);
  if (!text) return {};
  if (const auto value = parse(*text)) return value;
  throw UsageError(fmt::format("{}: '{}' is not {}", option, *text, expected));
}

}  // namespace

std::vector<std::string> Arguments::all(const std::string& option) const {
  return has(option) ? options.at(option) : std::vector<std::string>();
}

std::optional<std::string> Arguments::text(const std::string& option) const {
  const std::vector<std::string> values = all(option);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::optional<uint64_t> Arguments::size(const std::string& option) const {
  return parsed(*this, option, parse_size, "a size; write it like 512MiB, 2GB or 1.5G");
}

std::optional<uint64_t> Arguments::count(const std::string& option) const {
  return parsed(*this, option, parse_count, "a whole number; write it like 20");
}

std::optional<double> Arguments::seconds(const std::string& option) const {
  return parsed(*this, option, parse_seconds, "a time; write it like 2s or 500ms");
}

std::optional<double> Arguments::share(const std::string& option) const {
  return parsed(*this, option, parse_share, "a percentage; write it like 5%");
}

Registered::Registered(Command command) {
  const auto place = std::ranges::upper_bound(registry(), command.position, {}, &Command::position);
  registry().insert(place, std::move(command));
}

const std::vector<Command>& commands() { return registry(); }

}  // namespace memtally::cli
