// memtally run
#include "collect/launch/run.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <iostream>

#include "cli/command.hpp"
#include "cli/recording.hpp"
#include "collect/launch/program.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

constexpr int kOwnFailure = 125;

void print_failure(std::string_view message) {
  std::cerr << "memtally: " + report::printable(message) + "\n";
}

/// The summary, which the collector wrote when it stopped, cannot know how the program ended.
void print_early_stop(const collect::RunResult& result) {
  if (result.summary.empty() && result.write_failure.empty()) {
    print_failure(fmt::format("recording stopped early, as {}; {} holds what was recorded until then",
                              result.stop_reason, result.path));
  }
  if (result.was_out_of_memory) print_failure("the program was killed for lack of memory");
}

/// Dies by the signal that killed the program, so that a shell or a launcher sees the same.
int end_like(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int signal = WTERMSIG(wait_status);
  // A core dump of memtally would overwrite the program's.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  return 128 + signal;
}

collect::RunOptions run_options(const Arguments& arguments) {
  collect::RunOptions options = recording_options(arguments);
  options.command = arguments.operands;
  options.linger_seconds = arguments.seconds("--linger").value_or(options.linger_seconds);
  options.holders = arguments.has("--holders");
  options.holders_memory_bytes = arguments.size("--holders-memory");
  if (options.holders && options.sample_bytes != 0)
    throw UsageError("--holders follows pointers through every block, so it cannot be used with --sample");
  if (options.holders_memory_bytes && !options.holders) throw UsageError("--holders-memory needs --holders");
  options.armnn = arguments.has("--armnn");
  options.devices = {!arguments.has("--no-opencl"), !arguments.has("--no-cuda"), !arguments.has("--no-nvtx"),
                     !arguments.has("--no-kernels")};
  return options;
}

int record_program(const Arguments& arguments) {
  const collect::RunOptions options = run_options(arguments);
  try {
    const collect::RunResult result = collect::run(options);
    std::cerr << result.summary;
    if (!result.stop_reason.empty()) print_early_stop(result);
    const bool is_whole = result.write_failure.empty();
    if (!is_whole) print_failure(result.write_failure);
    return !is_whole && result.wait_status == 0 ? kOwnFailure : end_like(result.wait_status);
  } catch (const collect::LaunchError& error) {
    print_failure(error.what());
    return error.status;
  }
}

const Registered kRun({
    .name = "run",
    .summary = "Record a program and its descendants",
    .operands = {{"PROGRAM", "The program to run, and its arguments", Operand::Count::program}},
    .options =
        {
            {"--output", "FILE",
             "The capture; %p is the pid, %h the host, %r the rank (default memtally.%p.db)", 'o'},
            {"--force", "", "Replace the capture if it exists"},
            {"--sample", "BYTES", "Record one small heap block per BYTES allocated, and estimate the rest"},
            {"--holders", "",
             "Find the variables that hold the memory, by pausing the program while that rises"},
            {"--holders-memory", "BYTES",
             "The most that a look for holders may use (default half of the free memory)"},
            {"--linger", "SECONDS",
             "How long to wait for descendants once the program has ended (default 2)"},
            {"--quiet", "", "Print no summary", 'q'},
            {"--all-stacks", "", "Store every stack whole, however much memory and disk that takes"},
            {"--armnn", "", "Receive counters from Arm NN runtimes that have external profiling on"},
            {"--no-kernels", "", "Record the memory of devices, but not their kernels and copies"},
            {"--no-opencl", "", "Do not record OpenCL"},
            {"--no-cuda", "", "Do not record CUDA, which leaves CUPTI to another profiler"},
            {"--no-nvtx", "", "Do not record NVTX ranges"},
        },
    .examples =
        {
            {"Record a training run", "memtally run -o train.db -- python train.py"},
            {"Name the variable that keeps growing", "memtally run --holders -- python train.py"},
            {"Keep the overhead low on a long job", "memtally run --sample 512KiB -- ./server --port 8080"},
            {"One capture per rank", "mpirun -n 4 memtally run -o 'rank%r.db' -- ./solver"},
        },
    .failure_status = kOwnFailure,
    .run = record_program,
});

}  // namespace
}  // namespace memtally::cli
