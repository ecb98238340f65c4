#include "collect/armnn/armnn_receiver.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "base/block_signals.hpp"
#include "base/descriptor.hpp"
#include "collect/armnn/armnn_decoder.hpp"
#include "memtally/clock.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxArmnnConnections = 64;
constexpr size_t kMaxArmnnClients = 1024;
constexpr size_t kMaxUnsentArmnnBytes = 1 << 20;

base::Descriptor listen_for_armnn() {
  // An abstract name, and all 108 bytes are part of it.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "\0gatord_namespace"};
  base::Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (listener && bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
      listen(listener.get(), SOMAXCONN) == 0)
    return listener;
  const int error = errno;
  throw std::runtime_error(
      error == EADDRINUSE
          ? "Arm NN's profiling socket is taken, by gatord or another memtally run --armnn: stop that, or "
            "run under `unshare -rn`"
          : fmt::format("cannot listen on Arm NN's profiling socket ({}): run without --armnn",
                        std::strerror(error)));
}

/// All the connections of one pid. A program may create one runtime after another.
struct ArmnnClient {
  CounterSeries series;
  uint64_t first_ns = 0;
  uint64_t last_ns = 0;
  uint64_t faults = 0;
  std::string first_fault;
  size_t refused_uids = 0;
  uint64_t unknown_values = 0;
};

class ArmnnConnection {
 public:
  ArmnnConnection(base::Descriptor socket, RunClock clock, ArmnnClient& client)
      : socket_(std::move(socket)), clock_(clock), client_(client), decoder_(clock, client.series) {}
  ~ArmnnConnection() {
    client_.refused_uids = std::max(client_.refused_uids, decoder_.refused_uids());
    client_.unknown_values += decoder_.unknown_values();
  }
  ArmnnConnection(const ArmnnConnection&) = delete;
  ArmnnConnection& operator=(const ArmnnConnection&) = delete;

  pollfd interest() const {
    return {socket_.get(), static_cast<short>(POLLIN | (unsent_.empty() ? 0 : POLLOUT))};
  }

  /// Reads once and writes once, without waiting. False when the connection is over.
  bool serve() {
    char buffer[65536];
    const ssize_t got = recv(socket_.get(), buffer, sizeof buffer, 0);
    const bool is_over = got == 0 || (got < 0 && errno != EAGAIN);
    if (got > 0) decoder_.feed({buffer, static_cast<size_t>(got)});
    if (is_over) decoder_.finish();
    client_.last_ns = clock_.since_start(monotonic_ns());
    if (!decoder_.error().empty()) return fail(decoder_.error());

    unsent_ += decoder_.take_replies();
    if (unsent_.size() > kMaxUnsentArmnnBytes) return fail("it reads none of our replies");
    if (!unsent_.empty()) {
      const ssize_t sent = send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
      // A client that is gone may still have left samples to read.
      if (sent >= 0 || errno != EAGAIN) unsent_.erase(0, sent >= 0 ? sent : unsent_.size());
    }
    return !is_over;
  }

  /// Shutting down makes the rest finite: it reads as what is queued, then the end.
  void drain() {
    shutdown(socket_.get(), SHUT_RD);
    while (serve()) {
    }
  }

 private:
  bool fail(std::string_view why) {
    if (client_.faults++ == 0) client_.first_fault = why;
    return false;
  }

  const base::Descriptor socket_;
  const RunClock clock_;
  ArmnnClient& client_;
  ArmnnDecoder decoder_;
  std::string unsent_;
};

}  // namespace

class ArmnnReceiver::Server {
 public:
  explicit Server(RunClock clock) : clock_(clock), listener_(listen_for_armnn()) {
    const base::ScopedBlockSignals blocked;
    thread_ = std::thread([this] { run(); });
  }

  void stop() {
    if (stopping_.exchange(true)) return;
    shutdown(listener_.get(), SHUT_RDWR);  // Wakes the poll. Connections that wait can still be accepted.
    thread_.join();
    listener_ = base::Descriptor();
  }

  void fill(capture::Process& process) const {
    const std::lock_guard lock(mutex_);
    if (process.id == capture::ProcessId{}) add_general_warnings(process.warnings);
    const auto found = clients_.find(process.pid);
    if (found == clients_.end()) return;
    const ArmnnClient& client = found->second;
    // An exec keeps the pid: the shell that started the runtime did not send these.
    if (process.ending == capture::Ending::replaced && client.first_ns > process.end_ns) return;
    if (client.last_ns < process.start_ns) return;

    const size_t counters_before = process.counters.size();
    client.series.fill(process);
    if (client.faults)
      process.warnings.push_back(
          fmt::format("{} of Arm NN's connections ended early, so its counters stop there: {}.",
                      client.faults, client.first_fault));
    else if (process.counters.size() == counters_before && process.ending != capture::Ending::running)
      process.warnings.emplace_back("Arm NN connected but sent no sample: its runtime must live for longer.");
    if (client.refused_uids)
      process.warnings.push_back(
          fmt::format("Arm NN declined to sample {} of its counters.", client.refused_uids));
    if (client.unknown_values)
      process.warnings.push_back(fmt::format(
          "{} of Arm NN's values were dropped: its directory does not list them.", client.unknown_values));
  }

 private:
  void run() {
    std::vector<pollfd> interests;
    bool can_accept = true;
    while (!stopping_) {
      // Without a descriptor to spare, a waiting connection would wake the poll again at once.
      interests.assign({{listener_.get(), static_cast<short>(can_accept ? POLLIN : 0)}});
      for (const ArmnnConnection& connection : connections_) interests.push_back(connection.interest());
      poll(interests.data(), interests.size(), can_accept ? -1 : 100);

      const std::lock_guard lock(mutex_);
      auto interest = interests.begin();
      connections_.remove_if([&](ArmnnConnection& each) { return (++interest)->revents && !each.serve(); });
      can_accept = accept_one() || errno == EAGAIN;
    }
    const std::lock_guard lock(mutex_);
    do {
      for (ArmnnConnection& connection : connections_) connection.drain();
      connections_.clear();
    } while (accept_one());
    is_stopped_ = true;
  }

  bool accept_one() {
    base::Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return false;
    ucred peer{};
    socklen_t size = sizeof peer;
    const bool is_ours =
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
    const bool has_room = connections_.size() < kMaxArmnnConnections &&
                          (clients_.size() < kMaxArmnnClients || clients_.contains(peer.pid));
    if (!is_ours || !has_room) {
      ++(is_ours ? over_limit_ : strangers_);
      return true;
    }
    const auto [client, is_new] = clients_.try_emplace(peer.pid);
    client->second.last_ns = clock_.since_start(monotonic_ns());
    if (is_new) client->second.first_ns = client->second.last_ns;
    connections_.emplace_back(std::move(socket), clock_, client->second);
    return true;
  }

  void add_general_warnings(std::vector<std::string>& warnings) const {
    if (strangers_)
      warnings.push_back(fmt::format(
          "{} connections to Arm NN's socket were refused: they came from another user.", strangers_));
    if (over_limit_)
      warnings.push_back(
          fmt::format("{} connections from Arm NN were refused: the limits are {} at once and {} processes.",
                      over_limit_, kMaxArmnnConnections, kMaxArmnnClients));
    if (is_stopped_ && clients_.empty())
      warnings.emplace_back(
          "No Arm NN runtime connected: create it with m_ProfilingOptions.m_EnableProfiling set.");
  }

  const RunClock clock_;
  base::Descriptor listener_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;

  mutable std::mutex mutex_;
  std::map<int32_t, ArmnnClient> clients_;
  std::list<ArmnnConnection> connections_;  // Only the thread uses the list itself.
  uint64_t strangers_ = 0;
  uint64_t over_limit_ = 0;
  bool is_stopped_ = false;
};

ArmnnReceiver::ArmnnReceiver(RunClock clock) : server_(std::make_unique<Server>(clock)) {}

ArmnnReceiver::~ArmnnReceiver() { stop(); }

void ArmnnReceiver::stop() { server_->stop(); }

void ArmnnReceiver::fill(capture::Process& process) const { server_->fill(process); }

}  // namespace memtally::collect
