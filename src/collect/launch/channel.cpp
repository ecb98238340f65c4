#include "collect/launch/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace memtally::collect {
namespace {

constexpr size_t kMaxMessageBytes = 32 << 10;

}  // namespace

pid_t Channel::fork(const std::function<void(Channel)>& child) {
  std::array<int, 2> ends{-1, -1};
  const bool is_paired = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0;
  *this = Channel(ends[0]);
  Channel far_end(ends[1]);
  const pid_t pid = is_paired ? ::fork() : -1;
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot start a process");
  if (pid > 0) return pid;
  *this = {};
  child(std::move(far_end));
  _exit(0);
}

bool Channel::send(std::string_view message) const {
  message = message.substr(0, kMaxMessageBytes);
  return ::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

std::optional<std::string> Channel::receive(int timeout_ms) {
  std::array<char, kMaxMessageBytes> buffer;
  for (pollfd waiting{socket_.get(), POLLIN}; socket_;) {
    const int ready = poll(&waiting, 1, timeout_ms);
    if (ready == 0) break;
    if (ready < 0) continue;
    const ssize_t bytes = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (bytes > 0) return std::string(buffer.data(), bytes);
    // A reset only says that the other end left messages unread. Those that it sent are still there.
    if (bytes == 0 || errno != ECONNRESET) socket_ = base::Descriptor();
  }
  return {};
}

}  // namespace memtally::collect
