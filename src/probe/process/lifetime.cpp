// The start and the end of a process image, and its threads.
#include <sys/auxv.h>

#include "probe/adapters.hpp"
#include "probe/emit.hpp"
#include "probe/heap/recording.hpp"
#include "probe/pictures.hpp"
#include "probe/symbol_table.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

void report_exit(int status) {
  // A vfork child that exits is not the end of the image whose memory it shares.
  if (!is_recording() || getpid() != connection.pid) return;
  send(wire::Exiting{status & 0xff});
  wait_for_picture(true);
}

void report_program(std::span<char* const> arguments) {
  const NextFunctions& functions = next();
  std::array<char, wire::kMaxTextBytes> path;
  const auto length =
      static_cast<size_t>(std::max<ssize_t>(readlink("/proc/self/exe", path.data(), path.size()), 0));
  send(wire::ProgramStarted{{path.data(), length},
                            functions.allocator.map ? functions.allocator.map->l_name : ""});
  for (const char* argument : arguments) send(wire::Argument{argument});

  const auto executable = unwind::find_module(getauxval(AT_ENTRY));
  if (executable && SymbolTable(*executable).address_of("malloc")) {
    send(
        wire::Notice{"The executable has a malloc of its own, which no preloaded library can replace: unless "
                     "it forwards its calls, its heap is seen only as the mappings that it makes. Link the "
                     "allocator as a shared library to see blocks."});
  }
}

void note_stack(const pthread_attr_t& attributes) {
  void* given = nullptr;
  size_t bytes = 0;
  size_t guard_bytes = 0;
  pthread_attr_getstack(&attributes, &given, &bytes);
  // glibc keeps the end of a stack that the program has given, and null otherwise.
  const bool is_given = reinterpret_cast<uintptr_t>(given) + bytes != 0;
  pthread_attr_getguardsize(&attributes, &guard_bytes);
  pthread_attr_getstacksize(&attributes, &bytes);
  if (is_given || guard_bytes == 0) unwind::Shortcuts::expect_unguarded_stack(bytes);
}

void before_fork() { connection.job->pending_forks.fetch_add(1); }

/// A child that never allocates should be listed too. One made by _Fork or clone connects when it first does.
void after_fork_in_child() {
  local.random = local.skip_bytes = local.more_skip_bytes = 0;
  ensure_connected();
  connection.job->pending_forks.fetch_sub(1);
}

[[gnu::constructor]] void start_probe(int argc, char** argv) {
  const int saved_errno = errno;
  const OwnWork own_work;
  next();
  const bool is_recorded = is_recording();
  releases_are_filtered.store(!is_recorded || connection.sample_bytes != 0);
  if (is_recorded) {
    report_program({argv, static_cast<size_t>(argc)});
    pthread_atfork(before_fork, nullptr, after_fork_in_child);
    // Registered before libc registers the modules' destructors, so it runs after them.
    on_exit([](int status, void*) { report_exit(status); }, nullptr);
    start_adapters();
  }
  errno = saved_errno;
}

}  // namespace

MEMTALLY_HOOK void _exit(int status) {
  report_exit(status);
  next()._exit(status);
  __builtin_unreachable();
}

MEMTALLY_HOOK void _Exit(int status) noexcept { _exit(status); }

/// A thread that never allocates cannot report its own stack.
MEMTALLY_HOOK int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                                 void* argument) noexcept {
  // The new thread may free `*thread` before this call returns, if it is detached.
  int state = PTHREAD_CREATE_JOINABLE;
  if (attributes) {
    pthread_attr_getdetachstate(attributes, &state);
    note_stack(*attributes);
  }
  const int error = next().pthread_create(thread, attributes, start, argument);
  if (error == 0 && state == PTHREAD_CREATE_JOINABLE) send(wire::ThreadStack{*thread});
  return error;
}

}  // namespace memtally::probe
