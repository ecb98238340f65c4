// A job is one capture, or several that are its ranks. Every question is asked of a selection of its
// processes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/memory/heaps.hpp"
#include "analysis/run_span.hpp"
#include "analysis/stacks/stacks.hpp"
#include "capture/sqlite/reader.hpp"

namespace memtally::analysis {

/// One capture file.
struct CaptureFile {
  std::string path;
  capture::Run run;
  bool being_written = false;  ///< Otherwise a run that has not finished was cut short.
  size_t first_process = 0;    ///< Its processes are consecutive in Job::processes.
  size_t process_count = 0;
  int format = 0;
};

struct Job {
  std::vector<CaptureFile> files;
  std::vector<Process> processes;  ///< Indexed by ProcessId: `id` and `parent` are renumbered across the job.
  Stacks stacks;
  std::optional<RunSpan> span;  ///< If it is set, no figure of the whole run may be shown.

  const CaptureFile& file_of(const Process& process) const;
  std::span<const Process> processes_of(const CaptureFile& file) const;
  /// Whether figures of small heap blocks are estimates.
  bool is_sampled() const;
};

struct LoadOptions {
  bool trace = false;                 ///< See capture::ReadOptions.
  std::vector<std::string> wrappers;  ///< See Naming.
  bool fold_imports = false;          ///< For a caller that shows only sites: see imports.hpp.
  bool reads_sources = false;         ///< Symbols get their source files: see source_lines.hpp.
  std::optional<SpanRequest> span;
};

/// Recordings are put in the order of their ranks. Throws capture::Error, and what choose_span throws.
Job load_job(std::span<const std::string> paths, const LoadOptions& options = {});

/// Some of a job's processes, and the heap that is asked about. It refers to the job, which must outlive it.
struct Selection {
  /// All of its processes.
  explicit Selection(const Job& job);
  Selection(const Job& job, std::vector<const Process*> processes, std::string heap = "")
      : job(job), processes(std::move(processes)), heap(std::move(heap)) {}

  /// The processes of one capture.
  Selection(const Job& job, const CaptureFile& file);

  Selection only(const Process& process) const { return {job, {&process}, heap}; }
  Selection only(const Process& process, const Heap& other) const { return {job, {&process}, other.name}; }

  /// The chosen heap, or the host's if none was chosen. An empty one if the process lacks it.
  const Heap& heap_of(const Process& process) const;
  /// The chosen heap. If none was chosen, all the distinct ones, for the questions that look at each in turn.
  std::vector<const Heap*> each_heap(const Process& process) const;
  bool is_of_host() const { return heap.empty() || heap == capture::kHostHeap; }
  /// Whether all the heap's figures are estimates.
  bool is_sampled() const;
  /// Whether no process that has the heap is left out.
  bool is_whole() const;

  const Job& job;
  std::vector<const Process*> processes;
  std::string heap;  ///< Its name. Empty if none was chosen.
};

/// "python", from its command.
std::string program_name(const Process& process);
/// "python (pid 7)", and for a worker "python (rank 2, pid 7)" or "python (ray::Trainer, pid 7)".
std::string process_label(const Job& job, const Process& process);
/// "rank 2", or the file's name if it has no rank.
std::string file_label(const CaptureFile& file);

}  // namespace memtally::analysis
