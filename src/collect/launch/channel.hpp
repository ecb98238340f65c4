// A connection between two of memtally's processes, over which whole messages travel in order.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"

namespace memtally::collect {

class Channel {
 public:
  Channel() = default;
  /// Starts a process that runs `child` with the other end of this channel, and returns its pid. Both ends
  /// are closed on exec. Throws std::system_error.
  pid_t fork(const std::function<void(Channel)>& child);

  /// Never blocks. False if there is no room, or if the other end is closed.
  bool send(std::string_view message) const;
  /// Nothing if no message comes in time, or if the other end is closed. -1 waits without a limit.
  std::optional<std::string> receive(int timeout_ms);

  /// For messages that are plain structs.
  bool send_value(const auto& value) const {
    return send({reinterpret_cast<const char*>(&value), sizeof value});
  }
  template <class T>
  std::optional<T> receive_value(int timeout_ms) {
    const std::optional<std::string> message = receive(timeout_ms);
    if (!message) return {};
    T value{};
    message->copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// False once `receive` has found the other end closed.
  bool is_open() const { return static_cast<bool>(socket_); }
  int descriptor() const { return socket_.get(); }

 private:
  explicit Channel(int socket) : socket_(socket) {}

  base::Descriptor socket_;
};

}  // namespace memtally::collect
