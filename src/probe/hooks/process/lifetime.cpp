// The start and the end of a process image.
#include "probe/hooks/process/lifetime.hpp"

#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/late_start.hpp"
#include "probe/runtime/modules.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "wire/process_events.hpp"

// Weak, so that the probe can be loaded into a program that uses musl. The second is what pthread_atfork
// calls.
#pragma weak on_exit
extern "C" [[gnu::weak, gnu::visibility("default")]] int __register_atfork(void (*)(), void (*)(), void (*)(),
                                                                           void*);

namespace memtally::probe {
namespace {

void report_exit(int status) {
  // A vfork child that exits is not the end of the image whose memory it shares.
  if (!is_recording() || own_pid() != connection.pid) return;
  flush_adapters();
  send(wire::Exiting{status & 0xff});
  wait_for_snapshot(true);
}

void before_fork() {
  if (connection.is_late) hold_switching_for_fork();
  if (!connection.is_disconnected_for_good.load()) connection.job->pending_forks.fetch_add(1);
}

void after_fork_in_parent() {
  if (connection.is_late) release_switching_after_fork();
}

/// A child that never allocates should be listed too. One made by _Fork or clone connects when it first does.
void after_fork_in_child() {
  if (connection.is_disconnected_for_good.load()) return;
  local.restart_sampling();
  if (ensure_connected()) send_with_stack(wire::ProcessCreated{connection.pid});
  connection.job->pending_forks.fetch_sub(1);
}

[[gnu::constructor]] void start_probe(int argc, char** argv) {
  const int saved_errno = errno;
  const ScopedIgnoreAllocations ignored;
  next();
  const bool is_recorded = is_recording();
  releases_are_filtered.store(!is_recorded || connection.sample_bytes != 0);
  if (is_recorded) {
    update_module_list();
    announce_program({argv, static_cast<size_t>(argc)});
    watch_forks_and_exit();
    start_adapters();
  }
  errno = saved_errno;
}

}  // namespace

void announce_program(std::span<char* const> arguments) {
  const NextFunctions& functions = next();
  std::array<char, wire::kMaxTextBytes> path;
  send(wire::ProgramStarted{executable_path(path),
                            functions.allocator.map ? functions.allocator.map->l_name : ""});
  for (const char* argument : arguments) send(wire::Argument{argument});

  if (executable_has_own_malloc())
    send(
        wire::HeapGap{"its executable has a malloc of its own, so its heap is seen only as the mappings that "
                      "it makes; link the allocator as a shared library to see blocks"});
}

void watch_forks_and_exit() {
  static constinit std::atomic<bool> is_watching;
  if (is_watching.exchange(true)) return;
  __register_atfork(before_fork, after_fork_in_parent, after_fork_in_child, nullptr);
  // A preloaded probe registers this before libc registers the modules' destructors, so it runs after them.
  on_exit([](int status, void*) { report_exit(status); }, nullptr);
}

MEMTALLY_HOOK void _exit(int status) {
  report_exit(status);
  next()._exit(status);
  __builtin_unreachable();
}

MEMTALLY_HOOK void _Exit(int status) noexcept { _exit(status); }

}  // namespace memtally::probe
