#include "memtally/metrics_server.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <prometheus/exposer.h>
#include <unistd.h>

#include <tuple>

#include "base/block_signals.hpp"
#include "library/metrics/metric_families.hpp"

namespace memtally {
namespace {

class RegistryCollectable : public prometheus::Collectable {
 public:
  explicit RegistryCollectable(const CounterRegistry& registry) : registry_(registry) {}
  std::vector<prometheus::MetricFamily> Collect() const override {
    return library::metric_families(registry_.read_all());
  }

 private:
  const CounterRegistry& registry_;
};

/// The HTTP server reads this as a list, in which a missing address means every interface: so check it.
std::string listening_endpoint(const MetricsOptions& options) {
  in6_addr parsed{};
  const char* const address = options.address.c_str();
  if (inet_pton(AF_INET, address, &parsed) == 1) return fmt::format("{}:{}", address, options.port);
  if (inet_pton(AF_INET6, address, &parsed) == 1) return fmt::format("[{}]:{}", address, options.port);
  throw Error(ErrorCode::invalid_argument,
              fmt::format("the address {:?} must be numeric and have no port, such as 127.0.0.1 or ::1",
                          options.address));
}

}  // namespace

struct MetricsServer::State {
  const pid_t pid = getpid();
  std::shared_ptr<RegistryCollectable> collectable;
  std::unique_ptr<prometheus::Exposer> exposer;
};

MetricsServer::MetricsServer(const CounterRegistry& registry, const MetricsOptions& options)
    : state_(std::make_unique<State>()) {
  const std::string endpoint = listening_endpoint(options);
  try {
    const base::ScopedBlockSignals blocked;
    state_->exposer = std::make_unique<prometheus::Exposer>(endpoint);
  } catch (const std::runtime_error&) {
    throw Error(
        ErrorCode::address_unavailable,
        fmt::format("cannot listen on {}: choose a free port, on an address of this machine", endpoint));
  }
  state_->collectable = std::make_shared<RegistryCollectable>(registry);
  state_->exposer->RegisterCollectable(state_->collectable);
}

MetricsServer::~MetricsServer() {
  // A forked child has none of the threads, and would wait for them for ever.
  if (getpid() != state_->pid) std::ignore = state_.release();
}

uint16_t MetricsServer::port() const { return state_->exposer->GetListeningPorts().front(); }

}  // namespace memtally
