// Translates between pids and the numbers of the folders in /proc.
//
// They differ where /proc belongs to an outer pid namespace, as after `unshare --pid --fork` without
// --mount-proc. There /proc/PID is some other process. Everywhere else in memtally, a pid is one of its own
// namespace, as the system calls take it.
#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

namespace memtally::collect {

/// 0, which /proc does not have, if it cannot be translated.
pid_t proc_number_of(pid_t pid);

/// The pid of a process or thread that has this number in /proc. 0 if it has none in this namespace.
pid_t pid_of_proc_number(pid_t number);
/// The same from the text of its status file.
pid_t pid_in_status(std::string_view status);

/// The entries of a folder that are numbers.
std::vector<pid_t> list_numbers(const char* folder);

}  // namespace memtally::collect
