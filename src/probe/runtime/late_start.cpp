#include "probe/runtime/late_start.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "probe/hooks/heap/recording.hpp"
#include "probe/hooks/process/lifetime.hpp"
#include "probe/runtime/borrowed_thread.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/late_hooks.hpp"
#include "probe/runtime/imports/patches.hpp"
#include "probe/runtime/looks.hpp"
#include "probe/runtime/side_stack.hpp"
#include "unwind/module_list.hpp"

namespace memtally::probe {

constinit std::atomic<bool> has_late_hooks;

namespace {

/// False if the condition did not come true within two seconds.
bool wait_briefly(auto condition) {
  constexpr uint64_t kMaxWaitNs = 2'000'000'000;
  for (wire::WaitClock clock; !condition(); wire::system_call(SYS_sched_yield)) {
    if (clock.tick(0) >= kMaxWaitNs) return false;
  }
  return true;
}

bool try_to_switch() {
  if (image.is_switching.exchange(true)) return false;
  if (image.forks_under_way.load() <= 0) return true;
  image.is_switching.store(false);
  return false;
}

bool is_only_thread() {
  // That folder has two links, and one more for each thread.
  struct stat tasks {};
  return wire::system_call(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
         tasks.st_nlink == 3;
}

/// The caller has set `is_switching`.
void take_hooks_out() {
  disconnect_for_good();
  releases_are_filtered.store(true);
  const auto undo = [](dl_phdr_info*, size_t, void*) {
    imports::undo_patches();
    return 1;
  };
  // The loader's lock keeps other threads from unloading a module. In a forked child it may be taken for
  // good.
  is_only_thread() ? undo(nullptr, 0, nullptr) : dl_iterate_phdr(undo, nullptr);
  turn_adapters(false);
  release_ring();
  discard(&watched_blocks, sizeof watched_blocks);
  discard(&image.interned_stacks, sizeof image.interned_stacks);
  discard(&image.interned_python_frames, sizeof image.interned_python_frames);
  has_late_hooks.store(false);
}

// These belong to the thread that has set `is_switching`.
constinit const char* starting_directory = nullptr;
constinit const char* start_failure = "";

void start_under_loader_lock() {
  if (has_late_hooks.load()) take_hooks_out();
  has_late_hooks.store(true);
  // A thread that was still in a hook may have added to these since the probe left.
  discard(&image.interned_stacks, sizeof image.interned_stacks);
  discard(&image.interned_python_frames, sizeof image.interned_python_frames);
  forget_known_modules();
  releases_are_filtered.store(false);
  imports::redo_patches_after([] {
    // No block may be recorded before its free can be.
    imports::install_late_hooks();
    update_module_list();
    if (!connect_late(starting_directory)) return;
    releases_are_filtered.store(connection.sample_bytes != 0);
    announce_program({});
    start_adapters();
    turn_adapters(true);
    start_failure = "";
  });
  if (*start_failure) take_hooks_out();
}

bool is_being_recorded() {
  return is_recording() && !connection.job->is_collector_gone() && !connection.ring.header().is_closed.load();
}

const char* start_late(const char* directory) {
  constexpr const char* kRecordedAlready = "it is being recorded already";
  if (!next().is_glibc()) return "recording needs glibc";
  if (!connection.is_late)
    return is_being_recorded() ? kRecordedAlready
                               : "it was started under memtally run, whose probe it still has";
  if (executable_has_own_malloc())
    return "its executable has a malloc of its own; link the allocator as a shared library";
  if (wire::system_call(SYS_madvise, &image, sizeof image, MADV_WIPEONFORK) != 0)
    return "its kernel or sandbox lacks MADV_WIPEONFORK";
  watch_forks_and_exit();
  if (!wait_briefly(try_to_switch)) return "another of its threads is forking, or is starting a recording";

  const char* failure = kRecordedAlready;
  if (!is_being_recorded()) {
    const char* own_name = next().probe.map->l_name;
    starting_directory = directory;
    start_failure = "it could not reach memtally: it is out of descriptors or address space, or in a sandbox";
    if (void* self = dlopen(own_name, RTLD_NOW | RTLD_NOLOAD)) [[maybe_unused]]
      void* const unused = dlsym(self, "memtally_probe_locked");
    starting_directory = nullptr;
    failure = start_failure;
    // Later modules must find __gmon_start__. By now the probe exports nothing that could take libc's place.
    if (!*failure) dlopen(own_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }
  image.is_switching.store(false);
  return failure;
}

void leave_now() {
  const int saved_errno = errno;
  const ScopedBlockSignals blocked;
  if (!try_to_switch()) return;
  if (has_late_hooks.load() && image.number.load() == 0) take_hooks_out();
  image.is_switching.store(false);
  errno = saved_errno;
}

void stop_and_leave() {
  disconnect_for_good();
  wait_briefly([] {
    leave_if_late();
    return !has_late_hooks.load();
  });
}

}  // namespace

[[gnu::noinline]] void leave() {
  if (image.is_switching.load(std::memory_order_relaxed) || unwind::is_list_changing()) return;
  with_stack_room([] { leave_now(); });
}

void leave_before_sandbox() {
  stop_and_leave();
  has_late_hooks.store(false);
}

void hold_switching_for_fork() {
  image.forks_under_way.fetch_add(1);
  wait_briefly([] { return !image.is_switching.load(); });
}

void release_switching_after_fork() { image.forks_under_way.fetch_sub(1); }

// dlsym calls an indirect function's resolver under the lock that keeps other threads from loading modules.
// There is no other way to take that lock.
extern "C" [[gnu::used]] void (*memtally_resolve_locked())() {
  if (starting_directory) start_under_loader_lock();
  return [] {};
}
MEMTALLY_HOOK void memtally_probe_locked() __attribute__((ifunc("memtally_resolve_locked")));

MEMTALLY_HOOK const char* memtally_probe_start_v1(const char* directory, wire::BorrowedThread* borrowed) {
  const ScopedIgnoreAllocations ignored;
  const bool was_on_side_stack = std::exchange(local.stack.is_on_side_stack, true);
  const char* failure = start_late(directory);
  local.stack.is_on_side_stack = was_on_side_stack;
  if (borrowed) prepare_to_resume(*borrowed);
  return failure;
}

/// Returns once the collector knows which memory the process had before.
MEMTALLY_HOOK void memtally_probe_flush_v1() {
  with_stack_room([] { wait_for_collector(); });
}

/// For a process that has started the probe itself. Nothing is recorded after this.
MEMTALLY_HOOK void memtally_probe_stop_v1() {
  if (connection.is_late) stop_and_leave();
}

}  // namespace memtally::probe
