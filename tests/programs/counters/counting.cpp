// Counts 7 jobs, then ends in the way that its argument names. It never selects anything for capture.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <thread>

#include "memtally/counter_registry.hpp"
#include "memtally/periodic_capture.hpp"

namespace {

/// Constructed before the registry, so destroyed after any handler that the registry could have set up.
struct CountsLast {
  std::optional<memtally::Counter> counter;
  ~CountsLast() {
    if (counter) counter->add(100);
  }
} counts_last;

/// Forks while another thread samples. Each child counts one job.
int fork_children(const memtally::CounterRegistry& registry, const memtally::Counter& jobs) {
  static memtally::PeriodicCapture capture(registry, [](const memtally::CounterSample&) {},
                                           {.min_period_us = 100});
  capture.select({100, {jobs.uid()}});
  for (int i = 0; i < 5; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      jobs.increment();
      std::exit(0);
    }
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) return 1;
  }
  return 0;
}

/// The default action of this signal ends the process, if any thread takes it.
int wait_for_own_signal() {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGUSR1);
  usleep(100'000);
  int got = 0;
  return sigwait(&wanted, &got);
}

[[noreturn]] void wait_to_be_killed() {
  std::printf("%d\n", getpid());
  std::fflush(stdout);
  for (;;) pause();
}

}  // namespace

int main(int, char** argv) {
  const std::string_view ending = argv[1];
  static auto* const registry = new memtally::CounterRegistry;
  registry->add_category("work");
  const memtally::Counter jobs = registry->add_counter({"work", "jobs", "Jobs done"});
  registry->add_counter({"work", "idle", "Never moves"});
  registry->add_counter({.category = "work",
                         .name = "load",
                         .description = "Per core",
                         .counter_class = memtally::CounterClass::absolute,
                         .multiplier = 0.5,
                         .cores = 2});
  registry->counter(3).set(9);
  jobs.add(3);
  std::thread([&] { jobs.add(4); }).join();

  if (ending == "destroy") delete registry;
  if (ending == "clear") {
    registry->clear();
    registry->add_category("work");
    registry->add_counter({"work", "jobs", "Jobs done"}).add(10);
  }
  if (ending == "static_destructor") counts_last.counter = jobs;
  if (ending == "pthread_exit") pthread_exit(nullptr);
  if (ending == "sigwait") return wait_for_own_signal();
  if (ending == "fork") return fork_children(*registry, jobs);
  if (ending == "killed") wait_to_be_killed();
  if (ending == "child_killed" && fork() == 0) {
    jobs.increment();
    wait_to_be_killed();
  }
  wait(nullptr);
  return 0;
}
