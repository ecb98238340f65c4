#include "collect/attach/borrow_thread.hpp"

#include <absl/container/flat_hash_set.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <vector>

#include "collect/attach/safe_point.hpp"
#include "collect/launch/channel.hpp"
#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_numbers.hpp"

namespace memtally::collect {
namespace {

constexpr uint64_t kMaxSearchNs = 10'000 * kMillisecond;

/// How much it can matter to a thread that it is stopped. Each kind is tried only once those before it have
/// had their time.
enum class Disturbance {
  none,      ///< It waits in a call that the kernel resumes by itself.
  repaired,  ///< It is running, or waits in a call that has to be started again or finished.
  delayed,   ///< Its call would start a timeout of over a second again.
};

Disturbance disturbance_of([[maybe_unused]] const BlockedCall& call) {
#ifdef __x86_64__
  if (!can_be_resumed(call)) return Disturbance::delayed;
  constexpr std::array kResumedByKernel{
      SYS_futex, SYS_poll,  SYS_ppoll,           SYS_select, SYS_pselect6,      SYS_nanosleep,
      SYS_pause, SYS_wait4, SYS_clock_nanosleep, SYS_waitid, SYS_rt_sigsuspend, SYS_restart_syscall};
  if (std::ranges::count(kResumedByKernel, call.number) > 0) return Disturbance::none;
#endif
  return Disturbance::repaired;
}

/// The call from which a stopped thread is about to return, if any.
BlockedCall stopped_call([[maybe_unused]] pid_t tid) {
#ifdef __x86_64__
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) == 0)
    return {static_cast<long>(r.orig_rax), {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}, r.rsp, r.rip};
#endif
  return {};
}

class ThreadSearch {
 public:
  ThreadSearch(const Target& target, const Errand& errand)
      : target_(target), errand_(errand), files_(target.files()) {}

  /// Tries each thread that would be disturbed no more than that. Nothing if none was at a safe point. Else
  /// an empty text, or why the attach has failed.
  std::optional<std::string> try_threads(Disturbance most) {
    if (!files_.status()) return "it has ended";
    if (!read_modules()) return {};
    std::vector<std::pair<Disturbance, pid_t>> threads;
    for (const pid_t number : list_numbers(files_.thread_folder().c_str())) {
      const std::string text = base::read_file(path_of(number, "syscall")).value_or("");
      const BlockedCall call = blocked_call(text);
      // A thread that still waits where it was turned down would only have its timeout started again.
      const bool is_worth_trying =
          text.starts_with("running") || (is_safe_wait(files_, call) && !turned_down_.contains(text));
      if (is_worth_trying && disturbance_of(call) <= most) threads.emplace_back(disturbance_of(call), number);
    }
    std::ranges::sort(threads);
    for (const auto& [disturbance, number] : threads) {
      if (auto outcome = try_thread(number)) return outcome;
    }
    return {};
  }

 private:
  std::string path_of(pid_t number, const char* file) const {
    return files_.thread_folder() + std::to_string(number) + "/" + file;
  }

  /// A process that has only just started may still be loading its libraries, or about to exec.
  bool read_modules() {
    const std::string image_id = files_.image_id();
    const std::vector<Mapping> mappings = files_.mappings();
    const auto code_count = std::ranges::count_if(mappings, &Mapping::is_executable);
    if (judge_ && image_id == image_id_ && code_count == code_count_) return true;
    judge_.reset();
    image_id_ = image_id;
    code_count_ = code_count;
    memory_.emplace(files_);
    modules_ = remote_modules(*memory_, mappings);
    if (can_run_errand(modules_)) judge_.emplace(proc_number_of(target_.pid()), files_, modules_);
    return judge_.has_value();
  }

  bool has_signal_to_handle(pid_t number) const {
    const base::ProcStatus status(path_of(number, "status"));
    const auto set = [&](const char* label) {
      return std::strtoull(std::string(status.field(label)).c_str(), nullptr, 16);
    };
    return ((set("SigPnd:") | set("ShdPnd:")) & ~set("SigBlk:") & set("SigCgt:")) != 0;
  }

  std::optional<std::string> try_thread(pid_t number) {
    const pid_t tid = pid_of_proc_number(number);
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) {
      // A thread that is ending refuses too, and so does one that an earlier attach is just letting go.
      if (!refused_since_ns_) refused_since_ns_ = monotonic_ns();
      const bool is_lasting = monotonic_ns() - *refused_since_ns_ > 1000 * kMillisecond;
      return is_lasting ? std::optional(why_tracing_is_refused(files_)) : std::nullopt;
    }
    refused_since_ns_.reset();
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    // Until a stop has been waited for, the kernel delivers its signal even if the tracer dies.
    siginfo_t info{};
    if (waitid(P_PID, tid, &info, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0 ||
        info.si_code != CLD_TRAPPED) {
      waitid(P_PID, tid, &info, WEXITED | WNOHANG | __WALL);
      return {};
    }
    // Job control interrupts a call in its own right.
    const bool is_our_stop = info.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8);
    const long signal = info.si_status >> 8 == 0 ? info.si_status : 0;
    holders::Thread thread{.tid = tid};
    if (is_our_stop || signal != 0) CallRepairs({}, 0).read_and_repair(thread);

    std::optional<std::string> outcome;
    if (is_our_stop && files_.image_id() == image_id_) {
      const bool is_waiting = is_safe_wait(files_, stopped_call(tid));
      const bool is_safe = judge_->is_safe(tid, is_waiting);
      if (!is_safe) turned_down_.insert(base::read_file(path_of(number, "syscall")).value_or(""));
      // A signal that has come meanwhile is to interrupt the call.
      if (!has_signal_to_handle(number)) {
        if (is_waiting) finish_cut_write(tid, modules_);
        if (is_safe) outcome = send_on_errand(tid, errand_, *memory_, modules_);
      }
    }
    ptrace(PTRACE_DETACH, tid, nullptr, signal);
    return outcome;
  }

  const Target& target_;
  const Errand& errand_;
  ProcFiles files_;
  std::string image_id_;
  ptrdiff_t code_count_ = 0;
  std::optional<RemoteMemory> memory_;
  std::vector<RemoteModule> modules_;
  std::optional<StackJudge> judge_;
  absl::flat_hash_set<std::string> turned_down_;
  std::optional<uint64_t> refused_since_ns_;
};

std::string search_for_thread(const Target& target, const Errand& errand, pid_t supervisor) {
  ThreadSearch search(target, errand);
  const uint64_t start_ns = monotonic_ns();
  for (uint64_t spent_ns = 0; spent_ns < kMaxSearchNs && getppid() == supervisor;
       spent_ns = monotonic_ns() - start_ns) {
    const Disturbance most = spent_ns < 500 * kMillisecond ? Disturbance::repaired : Disturbance::delayed;
    if (const auto outcome = search.try_threads(most)) return *outcome;
    usleep(200);
  }
  return "for 10 s, none of its threads was at a point where it could safely load the probe";
}

}  // namespace

void borrow_thread(const Target& target, const Errand& errand) {
  Channel channel;
  const pid_t tracer = channel.fork([&, supervisor = getpid()](Channel far_end) {
    setsid();
    // `pkill memtally` goes by this name.
    prctl(PR_SET_NAME, "thread-borrower");
    base::close_inherited_descriptors(false);
    far_end.send(">" + search_for_thread(target, errand, supervisor));
  });
  // A thread that waits for a disk stops only afterwards, and the tracer stays for that.
  const std::optional<std::string> answer = channel.receive(2 * kMaxSearchNs / kMillisecond);
  if (!answer) throw AttachError(target.pid(), "its thread did not stop, or memtally's tracer was killed");
  waitpid(tracer, nullptr, 0);
  if (answer->size() > 1) throw AttachError(target.pid(), answer->substr(1));
}

}  // namespace memtally::collect
