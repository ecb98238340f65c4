#include "analysis/job.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <future>
#include <map>
#include <regex>

#include "analysis/endings.hpp"
#include "analysis/stacks/imports.hpp"
#include "analysis/stacks/names.hpp"
#include "capture/sqlite/file_lock.hpp"

namespace memtally::analysis {
namespace {

/// Reading a capture takes about twice as long as merging it, and each one that waits takes memory.
constexpr size_t kReadsAtOnce = 3;

struct Loaded {
  CaptureFile file;
  std::vector<Process> processes;
};

void refuse_repeats(std::span<const std::string> paths) {
  const std::regex restart(R"(\.restart\d+(?=(\.[^./]*)?$))");
  std::map<std::string, const std::string*> seen;
  for (const std::string& path : paths) {
    std::error_code missing;
    const std::string real = std::filesystem::canonical(path, missing);
    if (missing) continue;
    const auto [first, is_new] = seen.try_emplace(std::regex_replace(real, restart, ""), &path);
    if (is_new) continue;
    throw capture::Error(
        std::filesystem::equivalent(path, *first->second)
            ? fmt::format("{} is named twice, and would count twice; name each capture once", path)
            : fmt::format("{} and {} are two tries of one worker, which would count twice; name one of them",
                          *first->second, path));
  }
}

void append(Loaded loaded, Job& job) {
  const size_t first = job.processes.size();
  const auto renumbered = [first](capture::ProcessId id) {
    return static_cast<capture::ProcessId>(first + static_cast<size_t>(id));
  };
  for (Process& process : loaded.processes) {
    process.id = renumbered(process.id);
    if (process.parent) process.parent = renumbered(*process.parent);
    job.processes.push_back(std::move(process));
  }
  loaded.file.first_process = first;
  loaded.file.process_count = loaded.processes.size();
  job.files.push_back(std::move(loaded.file));
}

}  // namespace

const CaptureFile& Job::file_of(const Process& process) const {
  const auto index = static_cast<size_t>(process.id);
  return *std::prev(std::ranges::upper_bound(files, index, {}, &CaptureFile::first_process));
}

std::span<const Process> Job::processes_of(const CaptureFile& file) const {
  return std::span(processes).subspan(file.first_process, file.process_count);
}

bool Job::is_sampled() const {
  return std::ranges::any_of(files, [](const CaptureFile& each) { return each.run.sample_bytes != 0; });
}

Job load_job(std::span<const std::string> paths, const LoadOptions& options) {
  refuse_repeats(paths);
  const auto read = [&](const std::string& path) {
    // Asked first, or a run that ends in between would seem cut short.
    const bool being_written = capture::is_being_written(path);
    return std::pair(being_written, capture::read(path, {.trace = options.trace}));
  };
  Job job;
  ImportFolder imports;
  std::vector<Loaded> all;
  std::deque<std::future<std::pair<bool, capture::Capture>>> reading;
  size_t started = 0;
  for (const std::string& path : paths) {
    for (; started < paths.size() && reading.size() < kReadsAtOnce; ++started) {
      reading.push_back(std::async(std::launch::async | std::launch::deferred, read, paths[started]));
    }
    auto [being_written, capture] = reading.front().get();
    reading.pop_front();
    if (!options.reads_sources) capture.run.sources.clear();
    if (paths.size() == 1) {
      job.stacks.adopt(capture, options.wrappers);
    } else {
      job.stacks.merge(capture, options.wrappers);
    }
    if (options.fold_imports && !options.span) {
      for (Process& process : capture.processes) imports.fold(job.stacks, process);
    }
    const bool finished = capture.run.finished;
    all.push_back({{path, std::move(capture.run), being_written && !finished, 0, 0, capture.format},
                   std::move(capture.processes)});
  }
  std::ranges::stable_sort(all, {}, [](const Loaded& loaded) { return loaded.file.run.rank; });
  for (Loaded& loaded : all) append(std::move(loaded), job);
  job.stacks.add_smaller();
  if (options.span) choose_span(job, *options.span);
  return job;
}

Selection::Selection(const Job& job) : job(job) {
  for (const Process& process : job.processes) processes.push_back(&process);
}

Selection::Selection(const Job& job, const CaptureFile& file) : job(job) {
  for (const Process& process : job.processes_of(file)) processes.push_back(&process);
}

const Heap& Selection::heap_of(const Process& process) const {
  static const Heap none{.name = ""};
  const Heap* found = is_of_host() ? &process.host : find_heap(process, heap);
  return found != nullptr ? *found : none;
}

bool Selection::is_sampled() const {
  return is_of_host()
             ? job.is_sampled()
             : std::ranges::any_of(processes, [&](const Process* each) { return heap_of(*each).is_sampled; });
}

bool Selection::is_whole() const {
  const auto has_heap = [&](const Process& each) { return is_of_host() || find_heap(each, heap) != nullptr; };
  return std::ssize(processes) >= std::ranges::count_if(job.processes, has_heap);
}

std::vector<const Heap*> Selection::each_heap(const Process& process) const {
  return heap.empty() ? distinct_heaps(process) : std::vector{&heap_of(process)};
}

std::string program_name(const Process& process) {
  const std::string_view name = base_name(process.command.empty() ? process.executable : process.command[0]);
  return name.empty() ? "?" : std::string(name);
}

std::string process_label(const Job& job, const Process& process) {
  std::string where = job.files.size() > 1 ? file_label(job.file_of(process)) + ", " : "";
  if (!process.name.empty()) where = (process.rank ? "" : where) + process.name + ", ";
  return fmt::format("{} ({}pid {})", program_name(process), where, process.pid);
}

std::string file_label(const CaptureFile& file) {
  return file.run.rank ? fmt::format("rank {}", *file.run.rank) : std::string(base_name(file.path));
}

}  // namespace memtally::analysis
