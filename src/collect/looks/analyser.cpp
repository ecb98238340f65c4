#include "collect/looks/analyser.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>

#include "capture/sqlite/layout.hpp"
#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_numbers.hpp"
#include "holders/find_holders.hpp"

namespace memtally::collect {
namespace {

/// Passes each field of a result to `transfer(address, bytes)`, which either writes or reads it.
class ResultCodec {
 public:
  using Transfer = absl::FunctionRef<void(void*, size_t)>;
  explicit ResultCodec(Transfer transfer) : transfer_(transfer) {}

  void visit(Analyser::Result& result) {
    field(result.failure);
    row(result.look);
  }

 private:
  void field(auto& value) {
    if constexpr (requires { value.resize(0); }) {
      count(value);
      transfer_(value.data(), value.size());
    } else {
      transfer_(&value, sizeof value);
    }
  }
  void count(auto& list) {
    size_t size = list.size();
    field(size);
    list.resize(size);
  }
  void row(auto& each) {
    capture::layout::for_each_column(each, [this](std::string_view, auto& value) { this->field(value); });
    capture::layout::for_each_list(each, [this](std::string_view, auto& list) {
      this->count(list);
      for (auto& item : list) this->row(item);
    });
  }

  Transfer transfer_;
};

}  // namespace

std::string refusal_text(int error) {
  if (error == EBUSY) return "a debugger or another tracer is attached to it";
  if (error == ESRCH || error == ENOENT) return "it ended first";
  if (error != EPERM && error != EACCES && error != ENOSYS) return std::generic_category().message(error);
  const auto scope =
      base::number_after(base::read_file("/proc/sys/kernel/yama/ptrace_scope").value_or(""), "");
  if (scope.value_or(0) > 1)
    return fmt::format("ptrace is refused, as kernel.yama.ptrace_scope is {}", *scope);
  return "ptrace is refused, as in a container without CAP_SYS_PTRACE, or for a process that has changed its "
         "user or made "
         "itself non-dumpable";
}

Analyser::Analyser(const LookSource& source, const std::vector<std::string>& installed_paths,
                   PauseRecord& pause, const capture::Look& look, uint64_t max_bytes)
    : max_bytes_(max_bytes), file_(memfd_create("memtally-look", MFD_CLOEXEC)) {
  if (!file_) throw std::system_error(errno, std::generic_category());
  process_.emplace("memtally-look", file_.get(), [&, collector = getpid()] {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == collector) analyse(source, installed_paths, pause, look);
  });
}

void Analyser::analyse(const LookSource& source, const std::vector<std::string>& installed_paths,
                       PauseRecord& pause, capture::Look look) const {
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // A crash must not write the program's data to a core file, whatever the system does with those.
  prctl(PR_SET_DUMPABLE, 0);
  // The sparse tables need fresh pages, of which they touch few.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_MMAP_MAX, 1 << 16);

  Result result{std::move(look)};
  // Taking it apart would only delay the result.
  holders::Scene& scene =
      *new holders::Scene{.threads = {pause.threads.begin(), pause.threads.begin() + pause.thread_count},
                          .installed_paths = installed_paths};
  try {
    const std::string problem = copy_process(source, max_bytes_, scene);
    pause.release();
    // It gives way to the program, but must still finish on a busy machine.
    constexpr int kNiceness = 5;
    setpriority(PRIO_PROCESS, 0, kNiceness);
    if (!problem.empty()) result.look.partial_reason = problem;
    scene.is_partial = !result.look.partial_reason.empty();
    const uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    // A damaged heap might make the search endless. A sound one takes a tenth of this at most.
    const rlim_t max_seconds = 60 + result.look.live_bytes / (8 << 20);
    const rlimit limit{max_seconds, max_seconds};
    setrlimit(RLIMIT_CPU, &limit);
    add_nodes(source, scene);
    holders::find_holders(scene, result.look);
    result.look.analysis_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    result.look.analysis_bytes =
        std::max(base::ProcStatus().bytes("VmHWM:"), inherited_bytes_) - inherited_bytes_;
  } catch (const std::system_error& error) {
    result.failure = refusal_text(error.code().value());
  }
  std::string bytes;
  ResultCodec([&](void* data, size_t size) { bytes.append(static_cast<char*>(data), size); }).visit(result);
  _exit(write(file_.get(), bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size()) ? 0 : 1);
}

Analyser::Result Analyser::read_result() const {
  std::string bytes(lseek(file_.get(), 0, SEEK_END), 0);
  Result result;
  if (pread(file_.get(), bytes.data(), bytes.size(), 0) != static_cast<ssize_t>(bytes.size()))
    return {.failure = "its analysis failed"};
  size_t position = 0;
  ResultCodec([&](void* data, size_t size) {
    position += bytes.copy(static_cast<char*>(data), size, position);
  }).visit(result);
  return result;
}

std::optional<Analyser::Result> Analyser::take_result() {
  const std::optional<int> status = process_->wait_status();
  const auto used_bytes = [&] {
    return base::ProcStatus(fmt::format("/proc/{}/status", proc_number_of(process_->pid())))
        .bytes("RssAnon:");
  };
  if (!status && used_bytes() <= inherited_bytes_ + max_bytes_) return {};
  if (status == 0) return read_result();
  if (!status || (WIFEXITED(*status) && WEXITSTATUS(*status) == HelperProcess::kOutOfMemory)) {
    return Result{.failure = fmt::format(
                      "it would have needed more than the {} MiB that it may use; see --holders-memory",
                      max_bytes_ >> 20)};
  }
  return Result{.failure = WIFSIGNALED(*status) ? fmt::format("its analysis died of signal {} ({})",
                                                              WTERMSIG(*status), strsignal(WTERMSIG(*status)))
                                                : "its analysis failed"};
}

}  // namespace memtally::collect
