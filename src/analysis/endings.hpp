// How processes ended, and whether a job ran to its end.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/coverage.hpp"
#include "analysis/job.hpp"

namespace memtally::analysis {

/// Whether the recording saw the process's end.
inline bool has_ended(const Process& process) {
  return process.ending != capture::Ending::running && process.ending != capture::Ending::left_running;
}

/// It was alive at the last commit of a capture that somebody is still writing.
bool is_running(const Job& job, const Process& process);
/// It was alive at the last commit of a capture that nobody is writing any more.
bool is_cut_off(const Job& job, const Process& process);

/// The enumerator's name, or "cut_off".
std::string_view ending_name(const Job& job, const Process& process);
/// "exit 0", "killed by SIGSEGV", "cut off".
std::string ending_text(const Job& job, const Process& process);

/// Whether it did not get to do all of its work, so that a whole run might have needed more. It crashed, was
/// killed for lack of memory, or got SIGKILL in a job that did not then succeed. A signal that asks a process
/// to stop, such as SIGTERM, is an ordinary way to end a server or a worker.
bool ended_early(const Job& job, const Process& process);
std::vector<Gap> early_ends(const Selection& selection);

/// The processes that ended early, and each started program that ended otherwise than with status 0.
std::vector<Gap> bad_endings(const Job& job);

/// The largest of the last refused requests of that heap which the process did not get over, or null. It got
/// over one if it ended well or runs on, or if the heap later held as much as had been asked for.
const capture::FailedRequest* fatal_failure(const Process& process, const Heap& heap);

}  // namespace memtally::analysis
