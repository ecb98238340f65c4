#include "collect/process/process_namer.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/proc_status.hpp"
#include "collect/launch/environment.hpp"
#include "collect/launch/variables.hpp"
#include "collect/loop/secrets.hpp"

namespace memtally::collect {
namespace {

/// `environment` has a null character before each entry.
std::optional<int> number_in_environment(const std::string& environment, std::string_view name) {
  const size_t at = environment.find(fmt::format("{}{}=", '\0', name));
  int number = 0;
  if (at == std::string::npos || !absl::SimpleAtoi(environment.c_str() + at + name.size() + 2, &number))
    return {};
  return number >= 0 ? std::optional(number) : std::nullopt;
}

struct FoundName {
  std::string name;
  std::optional<int> rank;
};

FoundName name_by_rank(const ProcFiles& files) {
  const std::string environment = '\0' + base::read_file(files.path("environ")).value_or("");
  for (const char* variable : kRankVariables) {
    const std::optional<int> rank = number_in_environment(environment, variable);
    // What memtally has too is the rank of the whole capture, or of the node's launcher.
    if (!rank || std::to_string(*rank) == variable_or_empty(variable)) continue;
    const int restarts = number_in_environment(environment, "TORCHELASTIC_RESTART_COUNT").value_or(0);
    return {fmt::format("rank {}{}", *rank, restarts > 0 ? fmt::format(", restart {}", restarts) : ""), rank};
  }
  return {};
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Empty unless the process has written over its command line, or has changed its comm.
std::string own_title(const ProcFiles& files, const capture::Process& process) {
  const std::vector<std::string> command = files.command();
  if (command.empty()) return "";
  std::string title = command[0];
  // Programs that parse their arguments in place change them too, but leave the first.
  if (title == process.command[0]) {
    title = base::read_file(files.path("comm")).value_or("");
    absl::StripTrailingAsciiWhitespace(&title);
    // The kernel's own choice is the start of the name of the program, or of the script that it runs.
    const auto is_origin = [&](std::string_view word) { return file_name_of(word).starts_with(title); };
    if (is_origin(process.executable) || std::ranges::any_of(process.command, is_origin)) return "";
  }
  // Ray's worker is "ray::Actor.method" during a call.
  if (title.starts_with("ray::")) title.resize(std::min(title.find_first_of(".( "), title.size()));
  // The summary at the end of the run shows it too, and a secret that has been cut might not be recognised.
  static SecretMasker secrets(environ);
  std::vector words{title};
  secrets.mask(words);
  constexpr size_t kMaxBytes = 80;
  return std::string(absl::StripAsciiWhitespace(words[0].substr(0, kMaxBytes)));
}

/// What the workers of Ray and Dask are called between two tasks, and as they stop.
bool is_passing(std::string_view title) {
  return title.starts_with("ray::IDLE") || title.ends_with("[closing]") || title.ends_with("[closed]");
}

}  // namespace

void ProcessNamer::review(const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns,
                          capture::Process& process) {
  constexpr uint64_t kIntervalNs = 200'000'000;
  if (now_ns < next_ns_ || process.rank || process.command.empty()) return;
  // The environment comes first, since a title is written over it.
  const bool is_first = std::exchange(next_ns_, now_ns + kIntervalNs) == 0;
  FoundName found = is_first ? name_by_rank(files) : FoundName{own_title(files, process)};
  if (found.name.empty() || found.name == process.name || (!process.name.empty() && is_passing(found.name)))
    return;
  // After an exec, what was read is the next image's.
  if (ProcFiles(files).status_with_faults().value_or(MemoryStatus{}).stack_start != status.stack_start)
    return;
  process.name = std::move(found.name);
  process.rank = found.rank;
}

}  // namespace memtally::collect
