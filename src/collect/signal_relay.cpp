#include "collect/signal_relay.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <system_error>

namespace memtally::collect {
namespace {

constexpr std::array kRelayed{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};
// A closed pipe or a file size limit must be an error for the collector, and an ignored SIGCHLD would lose
// the status.
const std::array<std::pair<int, sighandler_t>, 3> kOwnActions{
    {{SIGPIPE, SIG_IGN}, {SIGXFSZ, SIG_IGN}, {SIGCHLD, SIG_DFL}}};

[[noreturn]] void serve_as_witness(int socket) {
  // Under another name, `killall memtally` passes it by.
  prctl(PR_SET_NAME, "signal-witness");
  for (int signal = 0; recv(socket, &signal, sizeof signal, 0) == sizeof signal;) {
    sigset_t asked;
    sigemptyset(&asked);
    sigaddset(&asked, signal);
    // Slurm and systemd signal a job's processes one by one.
    const timespec patience{0, 50'000'000};
    const bool got = sigtimedwait(&asked, nullptr, &patience) == signal;
    send(socket, &got, sizeof got, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

SignalRelay::SignalRelay() {
  sigemptyset(&watched_);
  for (const int signal : kRelayed) sigaddset(&watched_, signal);
  sigaddset(&watched_, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &watched_, &original_mask_);
  for (size_t i = 0; i < kOwnActions.size(); ++i) {
    struct sigaction action {};
    action.sa_handler = kOwnActions[i].second;
    sigaction(kOwnActions[i].first, &action, &original_actions_[i]);
  }

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0 || (witness_ = fork()) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start a process");
  }
  const Descriptor far_end(ends[1]);
  witness_socket_ = Descriptor(ends[0]);
  if (witness_ == 0) {
    witness_socket_ = Descriptor();
    close_inherited_descriptors(false);
    serve_as_witness(far_end.get());
  }
}

SignalRelay::~SignalRelay() {
  if (thread_.joinable()) {
    is_stopping_ = true;
    pthread_kill(thread_.native_handle(), SIGCHLD);
    thread_.join();
  }
  kill(witness_, SIGKILL);
  waitpid(witness_, nullptr, 0);
}

void SignalRelay::restore_in_child() const {
  for (size_t i = 0; i < kOwnActions.size(); ++i)
    sigaction(kOwnActions[i].first, &original_actions_[i], nullptr);
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
}

void SignalRelay::start(pid_t program, std::function<void()> wake) {
  program_ = program;
  thread_ = std::thread([this, wake = std::move(wake)] {
    while (!is_stopping_) {
      siginfo_t info{};
      if (sigwaitinfo(&watched_, &info) > 0 && info.si_signo != SIGCHLD) relay(info);
      if (!is_stopping_) wake();
    }
  });
}

bool SignalRelay::witness_got(int signal) {
  bool got = false;
  pollfd answer{witness_socket_.get(), POLLIN};
  if (send(answer.fd, &signal, sizeof signal, MSG_NOSIGNAL) > 0 && poll(&answer, 1, 2000) > 0)
    recv(answer.fd, &got, sizeof got, 0);
  return got;
}

void SignalRelay::relay(const siginfo_t& info) {
  const pid_t program = program_;
  if (program == 0) {
    is_interrupted_ = true;
    return;
  }
  const bool was_for_group = witness_got(info.si_signo);
  if (was_for_group) {
    // `timeout` signals its child and then the group, and the second may have come while the witness was
    // asked.
    sigset_t same;
    sigemptyset(&same);
    sigaddset(&same, info.si_signo);
    const timespec at_once{};
    if (sigtimedwait(&same, nullptr, &at_once) > 0) witness_got(info.si_signo);
  }
  const bool has_got_it = was_for_group && getpgid(program) == getpgrp();
  if (!has_got_it && info.si_pid != program && program_ != 0) kill(program, info.si_signo);
}

}  // namespace memtally::collect
