// exec, spawn and wait. A new program connects by itself; these let the collector notice one that does not,
// and learn how a child ended.
#include <cstdarg>
#include <cstring>

#include "probe/hooks/process/child_environment.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

template <class Exec>
int exec_recorded(const char* path, char* const* environment, Exec exec_with) {
  const auto exec = [&] { return with_child_environment(environment, exec_with); };
  if (!is_recording()) return exec();
  const pid_t pid = own_pid();
  if (pid == connection.pid) flush_adapters();
  // With another pid it is the child of a vfork, which runs on its parent's stack.
  pid == connection.pid ? wait_for_snapshot(true) : send_with_stack(wire::ProcessCreated{pid});
  send(wire::ExecBegun{pid, path ? path : ""});
  const int result = exec();
  send(wire::ExecFailed{pid});
  return result;
}

int exec_file(const char* path, char* const* arguments, char* const* environment) {
  return exec_recorded(path, environment,
                       [&](auto* entries) { return next().execve(path, arguments, entries); });
}

int exec_search(const char* name, char* const* arguments, char* const* environment) {
  return exec_recorded(name, environment,
                       [&](auto* entries) { return next().execvpe(name, arguments, entries); });
}

/// Gathers the arguments of the execl family. execle's environment follows their closing null.
int exec_list(decltype(exec_file) exec, const char* path, const char* first, va_list rest,
              bool has_environment) {
  va_list copy;
  va_copy(copy, rest);
  size_t count = 1;
  for (const char* argument = first; argument; argument = va_arg(copy, const char*)) ++count;
  char* const* environment = has_environment ? va_arg(copy, char* const*) : environ;
  va_end(copy);

  auto** arguments = static_cast<char**>(__builtin_alloca(count * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) arguments[i] = va_arg(rest, char*);
  return exec(path, arguments, environment);
}

int spawn_recorded(decltype(&posix_spawn) spawn, pid_t* pid, const char* path,
                   const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
                   char* const* arguments, char* const* environment) {
  pid_t child = 0;
  const int error = with_child_environment(environment, [&](auto* entries) {
    return spawn(pid ? pid : &child, path, actions, attributes, arguments, entries);
  });
  if (error != 0) return error;
  send_with_stack(wire::ProcessCreated{pid ? *pid : child});
  send(wire::ExecBegun{pid ? *pid : child, path});
  return 0;
}

/// libc starts the shell by a way that no hook sees. If that shell will not announce itself either, it may
/// come and go before the collector finds it.
[[gnu::noinline]] void before_shell_command() {
  if (!is_recording() || connection.is_late) return;
  const char* preload = find_variable("LD_PRELOAD");
  if (!preload || !std::strstr(preload, next().probe.map->l_name) || !find_variable(wire::kJobVariable))
    send(wire::HeapGap{"it ran a shell command after taking memtally out of its environment"});
}

pid_t wait_recorded(pid_t pid, int* status, int options, rusage* usage) {
  int own_status = 0;
  if (!status) status = &own_status;
  const pid_t child = next().wait4(pid, status, options, usage);
  if (child > 0 && (WIFEXITED(*status) || WIFSIGNALED(*status))) send(wire::ChildReaped{child, *status});
  return child;
}

}  // namespace

MEMTALLY_HOOK int execve(const char* path, char* const* arguments, char* const* environment) noexcept {
  return exec_file(path, arguments, environment);
}
MEMTALLY_HOOK int execv(const char* path, char* const* arguments) noexcept {
  return exec_file(path, arguments, environ);
}
MEMTALLY_HOOK int execvpe(const char* name, char* const* arguments, char* const* environment) noexcept {
  return exec_search(name, arguments, environment);
}
MEMTALLY_HOOK int execvp(const char* name, char* const* arguments) noexcept {
  return exec_search(name, arguments, environ);
}
MEMTALLY_HOOK int fexecve(int descriptor, char* const* arguments, char* const* environment) noexcept {
  return exec_recorded("", environment,
                       [&](auto* entries) { return next().fexecve(descriptor, arguments, entries); });
}

#define MEMTALLY_EXEC_LIST_HOOK(name, exec, has_environment)                  \
  MEMTALLY_HOOK int name(const char* path, const char* first, ...) noexcept { \
    va_list rest;                                                             \
    va_start(rest, first);                                                    \
    const int result = exec_list(exec, path, first, rest, has_environment);   \
    va_end(rest);                                                             \
    return result;                                                            \
  }
MEMTALLY_EXEC_LIST_HOOK(execl, exec_file, false)
MEMTALLY_EXEC_LIST_HOOK(execle, exec_file, true)
MEMTALLY_EXEC_LIST_HOOK(execlp, exec_search, false)

#define MEMTALLY_SPAWN_HOOK(name)                                                               \
  MEMTALLY_HOOK int memtally_versioned_##name(                                                  \
      pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,                  \
      const posix_spawnattr_t* attributes, char* const* arguments, char* const* environment) {  \
    return spawn_recorded(next().name, pid, path, actions, attributes, arguments, environment); \
  }
MEMTALLY_SPAWN_HOOK(posix_spawn)
MEMTALLY_SPAWN_HOOK(oldest_posix_spawn)
MEMTALLY_VERSIONS(posix_spawn, "GLIBC_2.15");
MEMTALLY_SPAWN_HOOK(posix_spawnp)
MEMTALLY_SPAWN_HOOK(oldest_posix_spawnp)
MEMTALLY_VERSIONS(posix_spawnp, "GLIBC_2.15");

MEMTALLY_HOOK int system(const char* command) {
  before_shell_command();
  return next().system(command);
}

MEMTALLY_HOOK FILE* popen(const char* command, const char* mode) {
  before_shell_command();
  return next().popen(command, mode);
}

MEMTALLY_HOOK pid_t wait(int* status) { return wait_recorded(-1, status, 0, nullptr); }
MEMTALLY_HOOK pid_t waitpid(pid_t pid, int* status, int options) {
  return wait_recorded(pid, status, options, nullptr);
}
MEMTALLY_HOOK pid_t wait3(int* status, int options, rusage* usage) noexcept {
  return wait_recorded(-1, status, options, usage);
}
MEMTALLY_HOOK pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  return wait_recorded(pid, status, options, usage);
}

MEMTALLY_HOOK int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  const int result = next().waitid(type, id, info, options);
  if (result != 0 || !info || info->si_pid == 0) return result;
  if (info->si_code == CLD_EXITED) send(wire::ChildReaped{info->si_pid, W_EXITCODE(info->si_status, 0)});
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED)
    send(wire::ChildReaped{info->si_pid, info->si_status});
  return result;
}

}  // namespace memtally::probe
