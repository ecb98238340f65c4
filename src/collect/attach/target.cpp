#include "collect/attach/target.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "collect/attach/remote_modules.hpp"
#include "collect/launch/environment.hpp"
#include "collect/launch/executable.hpp"
#include "collect/looks/interrupted_calls.hpp"
#include "collect/process/proc_numbers.hpp"
#include "collect/rss/address_owners.hpp"
#include "wire/seccomp.hpp"

namespace memtally::collect {
namespace {

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  return std::filesystem::equivalent(one, other, error);
}

bool is_readable_by_all(std::filesystem::path path) {
  struct stat status {};
  for (mode_t needed = S_IROTH; stat(path.c_str(), &status) == 0 && (status.st_mode & needed);
       needed = S_IXOTH) {
    if (path == path.parent_path()) return true;
    path = path.parent_path();
  }
  return false;
}

bool has_live_collector(const RemoteMemory& memory, const Mapping& mapping) {
  if (!mapping.is_shared || mapping.name.find("/memtally-") == std::string::npos ||
      memory.value<uint64_t>(mapping.begin) != wire::kJobMagic)
    return false;
  return (memory.value<uint32_t>(mapping.begin + offsetof(wire::JobPage, collector_alive)) &
          FUTEX_TID_MASK) != 0;
}

/// Each thread has filters of its own.
bool has_new_seccomp_filter(const ProcFiles& files) {
  const uint64_t own_level = wire::seccomp_level();
  return std::ranges::any_of(list_numbers(files.thread_folder().c_str()), [&](pid_t number) {
    const base::ProcStatus status(files.thread_folder() + std::to_string(number) + "/status");
    return status.number("Seccomp:").value_or(0) + status.number("Seccomp_filters:").value_or(0) > own_level;
  });
}

bool is_this_build(const RemoteMemory& memory, const RemoteModule& probe) {
  // These hold the headers and the build id.
  constexpr size_t kFirstBytes = 768;
  return base::read_file(installed_probe()).value_or("").starts_with(memory.bytes(probe.begin, kFirstBytes));
}

}  // namespace

AttachError::AttachError(pid_t pid, const std::string& reason)
    : std::runtime_error(fmt::format("cannot attach to {}: {}", pid, reason)) {}

std::string why_tracing_is_refused(const ProcFiles& files) {
  const base::ProcStatus status(files.path("status"));
  if (const uint64_t tracer = status.number("TracerPid:").value_or(0))
    return fmt::format("process {} is tracing it, and a process can have only one tracer", tracer);
  if (geteuid() != 0 && status.number("Uid:") != geteuid())
    return "it belongs to another user, and ptrace needs CAP_SYS_PTRACE for that; use sudo";
  const uint64_t scope =
      base::number_after(base::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or(""), "").value_or(0);
  if (scope == 3) return "kernel.yama.ptrace_scope is 3, which forbids ptrace until the machine restarts";
  if (scope != 0) {
    return fmt::format(
        "ptrace is refused, as kernel.yama.ptrace_scope is {}; use sudo, or in Docker --cap-add SYS_PTRACE, "
        "or "
        "run sudo sysctl kernel.yama.ptrace_scope=0",
        scope);
  }
  return "ptrace is refused without CAP_SYS_PTRACE, as the process is not dumpable or a security policy "
         "forbids "
         "it; use sudo, or in Docker --cap-add SYS_PTRACE";
}

Target::Target(pid_t pid) : pid_(pid), files_(pid) {
  const base::ProcStatus status(files_.path("status"));
  if (!status.was_read()) throw AttachError(pid, "there is no such process");
  if (const auto process = status.number("Tgid:"); process != status.number("Pid:"))
    throw AttachError(pid, fmt::format("that is a thread; its process is {}", process.value_or(0)));
  if (pid == getpid()) throw AttachError(pid, "that is memtally itself");
  if (!files_.status()) throw AttachError(pid, "it has ended, or is a thread of the kernel");

  // It opens files as its effective user, who is the second in that line.
  char* after_first = nullptr;
  const std::string users(status.field("Uid:"));
  std::strtoul(users.c_str(), &after_first, 10);
  if (const auto user = static_cast<uid_t>(std::strtoul(after_first, nullptr, 10)); user != geteuid())
    guest_.user = user;
  if (!is_same_file(files_.path("root"), "/") || !is_same_file(files_.path("ns/mnt"), "/proc/self/ns/mnt"))
    guest_.root = files_.path("root");

  environment_ = base::read_file(files_.path("environ")).value_or("");
  for (size_t at = 0; at < environment_.size(); at += std::strlen(variables_.back()) + 1)
    variables_.push_back(environment_.c_str() + at);
  variables_.push_back(nullptr);
}

void Target::check_from_outside() {
  const auto refuse = [&](const std::string& reason) { throw AttachError(pid_, reason); };
  if (!kCanRepairCalls)
    refuse("attaching from outside needs x86-64; a Python program can use memtally.record()");
  const base::ProcStatus status(files_.path("status"));
  const RemoteMemory memory(files_);
  if (!memory.is_open() || status.number("TracerPid:").value_or(0) != 0)
    refuse(why_tracing_is_refused(files_));
  if (const std::string reason = why_not_recordable(files_.path("exe"));
      !reason.empty() && !reason.starts_with("it is set"))
    refuse(reason);
  if (files_.is_stopped().value_or(false)) refuse("it is stopped; continue it first, with kill -CONT");
  if (has_new_seccomp_filter(files_)) {
    refuse(
        "it runs under a seccomp filter, which might kill it for the probe's system calls; if it is in a "
        "container, run memtally in there too");
  }
  if (status.field("x86_Thread_features:").find("shstk") != std::string_view::npos)
    refuse("it has a shadow stack, which keeps memtally from borrowing a thread");

  const std::vector<Mapping> mappings = files_.mappings();
  if (std::ranges::any_of(mappings, [&](const Mapping& each) { return has_live_collector(memory, each); }))
    refuse("it is being recorded already");
  std::error_code error;
  const std::string executable = std::filesystem::read_symlink(files_.path("exe"), error);
  for (const RemoteModule& module : remote_modules(memory, mappings)) {
    if (module.role == RemoteModule::Role::allocator &&
        (executable == module.path || executable == module.path + " (deleted)"))
      refuse("its executable has a malloc of its own; link the allocator as a shared library");
    if (module.role != RemoteModule::Role::probe) continue;
    if (!is_this_build(memory, module))
      refuse(
          "it still has the probe of another version of memtally; use that version, or restart the process");
    loaded_probe_ = module.path;
    // From outside a chroot, the kernel gives the whole path.
    const std::string root = std::filesystem::read_symlink(files_.path("root"), error);
    if (root.size() > 1 && loaded_probe_.starts_with(root + '/')) loaded_probe_.erase(0, root.size());
  }
}

std::string Target::own_name_of(const std::filesystem::path& path) const {
  return path.string().substr(guest_.root.size());
}

std::string Target::reachable_probe(const std::filesystem::path& job_directory) const {
  namespace fs = std::filesystem;
  // The loader knows it by that name, even if the file is gone.
  if (!loaded_probe_.empty()) return loaded_probe_;
  const fs::path probe = fs::canonical(installed_probe());
  if (is_same_file(guest_.root + probe.string(), probe) && (!guest_.user || is_readable_by_all(probe)))
    return probe;
  const fs::path copy = job_directory / kProbeFileName;
  fs::copy_file(probe, copy);
  fs::permissions(copy, static_cast<fs::perms>(0644));
  return own_name_of(copy);
}

}  // namespace memtally::collect
