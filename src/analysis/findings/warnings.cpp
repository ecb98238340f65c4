// The gaps in the evidence and the warnings of the run, as sentences for a person.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/coverage.hpp"

namespace memtally::analysis {
namespace {

/// Keeps each text once, in the order in which they came.
class WarningList {
 public:
  void add(const std::string& who, const std::string& text) {
    const auto [entry, is_new] = places_.try_emplace(text, entries_.size());
    if (is_new) {
      entries_.push_back({text, who});
    } else if (entries_[entry->second].first != who) {
      ++entries_[entry->second].others;
    }
  }

  void add_run(const std::string& who, const capture::Run& run, std::span<const Process> processes) {
    if (!run.stop_reason.empty())
      add(who, "the recording was cut short before the job ended: " + run.stop_reason);
    const auto has_rss = [](const Process& each) { return each.peak_rss_bytes > 0; };
    if (!processes.empty() && std::ranges::none_of(processes, has_rss)) add(who, "RSS was not recorded");
    add_losses(who, run.lost_events);
    for (const std::string& text : run.warnings) add(who, text);
  }

  void add_process(const std::string& who, const Process& process) {
    if (!process.not_recorded.empty()) add(who, "allocations were not recorded: " + process.not_recorded);
    for (const std::string& reason : process.heap_gaps) add(who, "some allocations were not seen: " + reason);
    add_losses(who, process.lost_events);
    for (const std::string& text : process.warnings) add(who, text);
    for (const auto& gap : process.device_gaps) add(who, gap.api + " was not recorded: " + gap.reason);
    if (process.ending == capture::Ending::left_running) {
      add(who, "it was still running when the recording ended; a longer --linger waits for it");
    }
  }

  std::vector<std::string> sentences() const {
    std::vector<std::string> all;
    for (const Entry& entry : entries_) {
      const std::string others = entry.others > 0 ? fmt::format(" and {} more", entry.others) : "";
      all.push_back(entry.first.empty() ? entry.text
                                        : fmt::format("{}{}: {}", entry.first, others, entry.text));
    }
    return all;
  }

 private:
  struct Entry {
    std::string text;
    std::string first;
    size_t others = 0;
  };

  void add_losses(const std::string& who, uint64_t count) {
    if (count == 0) return;
    add(who, fmt::format("{} {} lost, so the figures are not exact", count,
                         count == 1 ? "event was" : "events were"));
  }

  std::vector<Entry> entries_;
  std::map<std::string, size_t> places_;
};

}  // namespace

std::vector<std::string> warnings(const Job& job) {
  WarningList list;
  for (const CaptureFile& file : job.files) {
    const std::string who = job.files.size() > 1 ? file_label(file) : "";
    if (!file.run.finished && file.run.stop_reason.empty()) {
      list.add(who, file.being_written
                        ? "the recording is still going on; the figures are those of its last commit"
                        : "the recording was cut short; the figures are those of its last commit");
    }
    list.add_run(who, file.run, job.processes_of(file));
  }
  for (const Process& process : job.processes) {
    list.add_process(job.processes.size() > 1 ? process_label(job, process) : "", process);
  }
  return list.sentences();
}

std::vector<std::string> warnings(const capture::Run& run, std::span<const Process> processes) {
  WarningList list;
  list.add_run("", run, processes);
  const Job single;
  for (const Process& process : processes) {
    list.add_process(processes.size() > 1 ? process_label(single, process) : "", process);
  }
  return list.sentences();
}

}  // namespace memtally::analysis
