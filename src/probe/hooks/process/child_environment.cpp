#include "probe/hooks/process/child_environment.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "probe/runtime/connection.hpp"
#include "probe/runtime/next.hpp"

namespace memtally::probe {
namespace {

constexpr std::string_view kPreloadPrefix = "LD_PRELOAD=";

/// Where the entry names the probe, if it is LD_PRELOAD; else null.
const char* find_probe_in(const char* entry) {
  const bool is_preload = std::strncmp(entry, kPreloadPrefix.data(), kPreloadPrefix.size()) == 0;
  return is_preload ? std::strstr(entry, next().probe.map->l_name) : nullptr;
}

std::span<char* const> entries_of(char* const* environment) {
  size_t count = 0;
  while (environment && environment[count]) ++count;
  return {environment, count};
}

}  // namespace

size_t words_to_remove_probe(char* const* environment) {
  if (!connection.job || connection.is_disconnected_for_good.load()) return 0;
  // This call judges by the real user, without capabilities, as the new program will be judged.
  const long access = wire::system_call(SYS_faccessat, AT_FDCWD, next().probe.map->l_name, R_OK);
  if (access != -ENOENT && access != -EACCES && access != -ENOTDIR) return 0;
  const auto entries = entries_of(environment);
  const auto preload = std::ranges::find_if(entries, find_probe_in);
  return preload == entries.end() ? 0 : entries.size() + 2 + std::strlen(*preload) / sizeof(char*);
}

char* const* without_probe(char* const* environment, std::span<char*> room) {
  const auto entries = entries_of(environment);
  const auto preload = std::ranges::find_if(entries, find_probe_in);
  char* const text = reinterpret_cast<char*>(&room[entries.size() + 1]);
  const char* const probe = find_probe_in(*preload);
  const char* rest = probe + std::strlen(next().probe.map->l_name);
  if (*rest) ++rest;
  const char* const end = stpcpy(std::copy(static_cast<const char*>(*preload), probe, text), rest);

  auto out = std::copy(entries.begin(), preload, room.begin());
  if (end > text + kPreloadPrefix.size()) *out++ = text;
  *std::copy(preload + 1, entries.end(), out) = nullptr;
  return room.data();
}

}  // namespace memtally::probe
