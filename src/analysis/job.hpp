// A job is one capture, or several that are its ranks. Every question is asked of a selection of its
// processes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/stacks/stacks.hpp"
#include "capture/sqlite/reader.hpp"

namespace memtally::analysis {

using capture::Process;

/// One capture file.
struct CaptureFile {
  std::string path;
  capture::Run run;
  bool being_written = false;  ///< Otherwise a run that has not finished was cut short.
  size_t first_process = 0;    ///< Its processes are consecutive in Job::processes.
  size_t process_count = 0;
};

struct Job {
  std::vector<CaptureFile> files;
  std::vector<Process> processes;  ///< Indexed by ProcessId: `id` and `parent` are renumbered across the job.
  Stacks stacks;

  const CaptureFile& file_of(const Process& process) const;
  std::span<const Process> processes_of(const CaptureFile& file) const;
  /// Whether figures of small heap blocks are estimates.
  bool is_sampled() const;
};

struct LoadOptions {
  bool trace = false;         ///< See capture::ReadOptions.
  bool fold_imports = false;  ///< For a caller that shows only sites: see imports.hpp.
};

/// Recordings are put in the order of their ranks. Throws capture::Error.
Job load_job(std::span<const std::string> paths, const LoadOptions& options = {});

/// Refers to the job, which must outlive it.
struct Selection {
  /// All of its processes.
  explicit Selection(const Job& job);
  Selection(const Job& job, const Process& process) : job(job), processes{&process} {}
  Selection(const Job& job, std::vector<const Process*> processes)
      : job(job), processes(std::move(processes)) {}

  /// The processes of one capture.
  Selection(const Job& job, const CaptureFile& file);

  bool is_whole() const { return processes.size() == job.processes.size(); }

  const Job& job;
  std::vector<const Process*> processes;
};

/// "python", from its command.
std::string program_name(const Process& process);
/// "python (pid 7)", and in a job of several captures "python (rank 2, pid 7)".
std::string process_label(const Job& job, const Process& process);
/// "rank 2", or the file's name if it has no rank.
std::string file_label(const CaptureFile& file);

}  // namespace memtally::analysis
