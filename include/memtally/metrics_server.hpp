// Serves a registry's counters to Prometheus. Link with memtally::metrics. See docs/library/counters.md.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "memtally/abi.hpp"
#include "memtally/counter_registry.hpp"

namespace memtally {

/// Where to listen.
struct MEMTALLY_ABI_STRING MetricsOptions {
  /// A numeric IPv4 or IPv6 address. There is no authentication, so think before you leave loopback.
  std::string address = "127.0.0.1";
  uint16_t port = 9464;  ///< 0 takes any free one.
};

/// Answers `GET /metrics` on threads of its own, with the values at that moment. Counters that are registered
/// later show up too. A delta counter is a Prometheus counter, and an absolute one a gauge.
class MetricsServer {
 public:
  /// Listens at once, or throws Error. `registry` must outlive the server.
  explicit MetricsServer(const CounterRegistry& registry, const MetricsOptions& options = {});
  /// Stops listening, and waits for the requests under way.
  ~MetricsServer();
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;

  /// The port that it listens on.
  uint16_t port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally
