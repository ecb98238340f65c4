#include "collect/process/proc_files.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {
namespace {

/// Removes the first word of `text`, and the blanks after it.
std::string_view take_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(' ', word.size())));
  return word;
}

uint64_t value_of(std::string_view digits, int base) {
  uint64_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  return value;
}

/// `fields` are those of ProcFiles::stat_fields, and `number` is as in proc(5).
uint64_t number_at(const std::vector<std::string>& fields, size_t number) {
  return number - 3 < fields.size() ? std::strtoull(fields[number - 3].c_str(), nullptr, 10) : 0;
}

/// "begin-end permissions offset device inode name"
Mapping parse_mapping(std::string_view line) {
  const std::string_view range = take_word(line);
  const std::string_view permissions = take_word(line);
  const std::string_view offset = take_word(line);
  take_word(line);
  const std::string_view inode = take_word(line);
  // Mapped privately, it is anonymous memory in all but name.
  if (line == "/dev/zero" && permissions.ends_with('p')) line = {};
  return {.begin = value_of(range, 16),
          .end = value_of(range.substr(range.find('-') + 1), 16),
          .offset = value_of(offset, 16),
          .inode = value_of(inode, 10),
          .is_accessible = !permissions.starts_with("---"),
          .is_writable = permissions.find('w') != std::string_view::npos,
          .is_executable = permissions.find('x') != std::string_view::npos,
          .is_shared = permissions.ends_with('s'),
          .name = std::string(line)};
}

}  // namespace

uint64_t page_bytes() {
  static const uint64_t bytes = getpagesize();
  return bytes;
}

ProcFiles::ProcFiles(pid_t pid)
    : pid_(pid),
      leader_directory_(fmt::format("/proc/{}/", proc_number_of(pid))),
      directory_(leader_directory_) {}

std::optional<MemoryStatus> ProcFiles::status() {
  if (const base::ProcStatus file(path("status")); file.bytes("VmSize:") != 0) {
    return MemoryStatus{file.bytes("VmRSS:"),  file.bytes("VmHWM:"),        file.bytes("VmSize:"),
                        file.bytes("VmSwap:"), file.bytes("HugetlbPages:"), file.bytes("RssAnon:")};
  }
  if (move_to_live_thread()) return {};
  // /proc may hide a live process, so a missing file does not prove that it has ended.
  const base::ProcStatus leader(leader_directory_ + "status");
  const bool is_zombie = leader.field("State:").starts_with('Z') && leader.number("Threads:") == 1U;
  is_gone_ = is_zombie || (kill(pid_, 0) != 0 && errno == ESRCH);
  return {};
}

std::optional<MemoryStatus> ProcFiles::status_with_faults() {
  std::optional<MemoryStatus> memory = status();
  if (!memory) return {};
  const std::vector<std::string> fields = stat_fields();
  memory->faults = number_at(fields, 10) + number_at(fields, 12);
  memory->stack_start = number_at(fields, 28);
  return memory;
}

/// Once a process's first thread has ended, its memory shows only under the others.
bool ProcFiles::move_to_live_thread() {
  std::error_code error;
  for (std::filesystem::directory_iterator task(leader_directory_ + "task", error), end;
       !error && task != end; task.increment(error)) {
    if (!base::ProcStatus(task->path() / "status").number("VmSize:")) continue;
    directory_ = task->path() / "";
    return true;
  }
  return false;
}

/// The fields after the process's name, which may itself hold blanks and brackets. proc(5) numbers the first
/// of them 3.
std::vector<std::string> ProcFiles::stat_fields() const {
  const std::string text = base::read_file(leader_directory_ + "stat").value_or("");
  return absl::StrSplit(text.substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
}

std::optional<uint64_t> ProcFiles::processor_ns() const {
  clockid_t clock{};
  const uint64_t time_ns = clock_getcpuclockid(pid_, &clock) == 0 ? clock_ns(clock) : 0;
  return time_ns != 0 ? std::optional(time_ns) : std::nullopt;
}

std::optional<bool> ProcFiles::is_stopped() const {
  const std::vector<std::string> fields = stat_fields();
  return fields.empty() ? std::nullopt : std::optional(fields[0] == "T" || fields[0] == "t");
}

bool ProcFiles::has_reaped_children() const {
  // The children's minor faults, user time and system time.
  const std::vector<std::string> fields = stat_fields();
  return fields.size() < 15 || fields[8] != "0" || fields[13] != "0" || fields[14] != "0";
}

std::optional<int> ProcFiles::wait_status() const {
  const std::vector<std::string> fields = stat_fields();
  if (fields.size() < 50 || fields[0] != "Z") return {};
  // The kernel shows 0 to those who may not know.
  const int status = std::atoi(fields[49].c_str());
  return status != 0 ? std::optional(status) : std::nullopt;
}

std::vector<Mapping> ProcFiles::mappings(bool with_sizes) const {
  const std::string text = base::read_file(path(with_sizes ? "smaps" : "maps")).value_or("");
  std::vector<Mapping> mappings;
  for (const absl::string_view piece : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    const std::string_view line(piece.data(), piece.size());
    if (!std::isupper(line[0])) {
      // The file is read in pieces, between which the process may change its mappings.
      Mapping mapping = parse_mapping(line);
      if (!mappings.empty()) mapping.begin = std::max(mapping.begin, mappings.back().end);
      mapping.end = std::max(mapping.begin, mapping.end);
      mappings.push_back(std::move(mapping));
    } else if (line.starts_with("Rss:") && !mappings.empty()) {
      mappings.back().rss_bytes = base::number_after(line, "Rss:").value_or(0) << 10;
    } else if (line.starts_with("Anonymous:") && !mappings.empty() && mappings.back().is_file()) {
      mappings.back().copied_bytes = base::number_after(line, "Anonymous:").value_or(0) << 10;
    }
  }
  return mappings;
}

std::optional<SharedMemory> ProcFiles::shared_memory() const {
  const base::ProcStatus sums(path("smaps_rollup"));
  if (sums.bytes("Rss:") == 0) return {};
  return SharedMemory{sums.bytes("Rss:"), sums.bytes("Anonymous:"), sums.bytes("Pss:"),
                      sums.bytes("Private_Clean:") + sums.bytes("Private_Dirty:")};
}

uint64_t ProcFiles::stat_number(size_t number) const { return number_at(stat_fields(), number); }

pid_t ProcFiles::parent_pid() const { return pid_of_proc_number(static_cast<pid_t>(stat_number(4))); }

std::string ProcFiles::image_id() const {
  const std::optional<std::string> vector = base::read_file(path("auxv"));
  if (!vector) return std::string(errno == EACCES ? kHiddenImage : "");
  // Early in an exec it holds nothing but its end mark.
  return vector->size() > 2 * sizeof(long) ? *vector : "";
}

std::vector<std::string> ProcFiles::command() const {
  std::string text = base::read_file(path("cmdline")).value_or("");
  if (text.empty()) return {};
  if (text.back() == '\0') text.pop_back();
  return absl::StrSplit(text, absl::ByChar('\0'));
}

std::vector<std::string> shown_command(const ProcFiles& files) {
  std::vector<std::string> words = files.command();
  while (!words.empty() && words.back().find_first_not_of(' ') == std::string::npos) words.pop_back();
  if (words.size() == 1) words[0].erase(words[0].find_last_not_of(' ') + 1);
  return words;
}

}  // namespace memtally::collect
