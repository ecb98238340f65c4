#include "report/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "analysis/coverage.hpp"
#include "analysis/devices.hpp"
#include "analysis/growth.hpp"
#include "analysis/names.hpp"
#include "analysis/overview.hpp"
#include "analysis/units.hpp"
#include "report/printable.hpp"

namespace memtally::report {

using analysis::bytes_text;
using analysis::count_text;

namespace {

uint64_t peak_of(const capture::Device& device) {
  return analysis::device_counter(device, "peak_bytes").value_or(0);
}

const capture::Device* fullest_device(std::span<const capture::Process> processes) {
  const capture::Device* fullest = nullptr;
  for (const capture::Process& process : processes) {
    for (const capture::Device& device : process.devices) {
      if (fullest == nullptr || peak_of(device) > peak_of(*fullest)) fullest = &device;
    }
  }
  return fullest;
}

}  // namespace

std::string summary(const capture::Run& run, std::span<const capture::Process> processes,
                    std::string_view path) {
  std::string text;
  const auto say = [&](const std::string& line) { text += fmt::format("memtally: {}\n", printable(line)); };
  const std::string_view about = run.sample_bytes != 0 ? "about " : "";

  std::vector<const capture::Process*> all;
  uint64_t failures = 0;
  uint64_t grown = 0;
  for (const capture::Process& process : processes) {
    all.push_back(&process);
    for (const auto& failure : process.failures) failures += failure.count;
    for (const auto& device : process.devices) {
      for (const auto& failure : device.failures) failures += failure.count;
    }
    for (const auto& growth : analysis::find_growth(process)) grown += growth.bytes;
  }
  if (const capture::Process* main = analysis::main_process(all)) {
    const std::string name = analysis::program_name(*main);
    if (main->oom_killed) {
      say(fmt::format(
          "{} (pid {}) was killed for lack of memory{}", name, main->pid,
          run.memory_limit_bytes ? "; its cgroup allows " + bytes_text(*run.memory_limit_bytes) : ""));
    }
    if (failures > 0) say(count_text(failures, "request") + " for memory failed");
    std::string line = fmt::format("peak RSS {}", bytes_text(main->peak_rss_bytes));
    if (main->not_recorded.empty()) {
      line += fmt::format(
          ", peak requested {}{}, {}{}, {}{} not freed", about, bytes_text(main->totals.peak_bytes), about,
          count_text(main->totals.allocations, "allocation"), about, bytes_text(main->totals.leaked_bytes));
    }
    if (all.size() > 1) {
      say(fmt::format("{} processes, {} at their peak; the largest is {}", count_text(all.size()),
                      bytes_text(run.peak_pss_bytes), name));
    }
    say(line);
    if (const capture::Device* device = fullest_device(processes)) {
      say(fmt::format("peak {} on {}, {}", bytes_text(peak_of(*device)), analysis::device_label(*device),
                      count_text(analysis::device_counter(*device, "executed_op_count").value_or(0), "launch",
                                 "launches")));
    }
    if (grown > 0) say(fmt::format("{}{} was gained by code that keeps growing", about, bytes_text(grown)));
  }
  for (const std::string& warning : analysis::warnings(run, processes)) say("warning: " + warning);
  if (!path.empty()) say("to see who owns it: memtally report " + shell_word(path));
  return text;
}

std::string shell_word(std::string_view word) {
  const auto plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || analysis::contains("_-./=:,+%@", {&c, 1});
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace memtally::report
