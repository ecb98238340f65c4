// Translates between pids and the numbers of the folders in /proc.
//
// They differ where /proc belongs to an outer pid namespace, as after `unshare --pid --fork` without
// --mount-proc. There /proc/PID is some other process. Everywhere else in memtally, a pid is one of its own
// namespace, as the system calls take it.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/proc_status.hpp"

namespace memtally::collect {

/// 0, which /proc does not have, if it cannot be translated.
pid_t proc_number_of(pid_t pid);

/// The pid of a process or thread that has this number in /proc. 0 if it has none in this namespace.
pid_t pid_of_proc_number(pid_t number);
/// The same from its status file.
pid_t pid_in_status(const base::ProcStatus& status);

/// The entries of a folder that are numbers.
std::vector<pid_t> list_numbers(const char* folder);

}  // namespace memtally::collect
