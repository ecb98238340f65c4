// Plays NVIDIA's driver: starts the injection, then raises callbacks and records from the caller's own stack.
#pragma once

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <vector>

#include "cupti_double.hpp"

/// The callback id of a driver function, and its parameters.
#define DRIVER(function, ...) \
  CUPTI_DRIVER_TRACE_CBID_##function, function##_params { __VA_ARGS__ }

class SimulatedDriver {
 public:
  /// The program runs the same without an injection, or with one that found no double.
  SimulatedDriver() {
    if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
      const auto initialise =
          reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"));
      const int first = initialise(), again = initialise();
      if (first != 1 || again != 1) std::abort();
    }
    const char* const chosen = std::getenv("MEMTALLY_CUPTI");
    for (const char* name : {"libcupti.so.13", "libcupti.so.12", chosen}) {
      void* const cupti = name ? dlopen(name, RTLD_NOW | RTLD_NOLOAD) : nullptr;
      void* const entry = cupti ? dlsym(cupti, "cupti_double_driver_side") : nullptr;
      if (!entry || (cupti_ && cupti_->is_subscribed())) continue;
      cupti_ = reinterpret_cast<decltype(&cupti_double_driver_side)>(entry)();
      library_ = cupti;
    }
  }

  DriverSide& cupti() const { return *cupti_; }
  /// For dlsym.
  void* library() const { return library_; }
  CUcontext context() const { return reinterpret_cast<CUcontext>(kFirstContext + device); }

  /// Returns the call's correlation id. `inside` runs between its entry and its exit.
  template <class Parameters>
  uint32_t call(CUpti_CallbackId id, const Parameters& parameters, CUresult result = CUDA_SUCCESS,
                const std::function<void()>& inside = {}) {
    uint64_t carried = 0;
    CUpti_CallbackData data{.callbackSite = CUPTI_API_ENTER,
                            .functionParams = &parameters,
                            .context = context(),
                            .correlationData = &carried,
                            .correlationId = ++correlation_};
    if (cupti_) cupti_->callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    if (inside) inside();
    data.callbackSite = CUPTI_API_EXIT;
    data.functionReturnValue = &result;
    if (cupti_) cupti_->callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    return data.correlationId;
  }

  /// A call that adds a node to `graph`, as one on a stream that is being captured does.
  template <class Parameters>
  CUgraphNode capture(CUgraph graph, CUpti_CallbackId id, const Parameters& parameters) {
    CUpti_GraphData data{.graph = graph, .node = new_node()};
    call(id, parameters, CUDA_SUCCESS, [&] { resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &data); });
    return data.node;
  }

  /// A call that makes a copy of a graph's nodes. Each is announced as a copy, and also as a new node.
  template <class Parameters>
  std::vector<CUgraphNode> copy(std::vector<CUgraphNode> nodes, CUpti_CallbackId id,
                                const Parameters& parameters) {
    call(id, parameters, CUDA_SUCCESS, [&] {
      for (CUgraphNode& node : nodes) {
        CUpti_GraphData data{.node = new_node(), .originalNode = node};
        resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, &data);
        resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &data);
        node = data.node;
      }
    });
    return nodes;
  }

  void resource(CUpti_CallbackId id, void* descriptor = nullptr, CUstream stream = nullptr) const {
    const CUpti_ResourceData data{
        .context = context(), .resourceHandle = {stream}, .resourceDescriptor = descriptor};
    if (cupti_) cupti_->callback(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  }

  template <class Record>
  void record(const Record& record, bool complete = true) const {
    if (cupti_) cupti_->record(&record, sizeof record, complete);
  }

  /// Work that starts now, unless it has a start. With a `time_ns` of 0 it has no timestamps.
  template <class Record>
  void work(Record done, uint32_t correlation, uint64_t time_ns, bool complete = true) const {
    const auto now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
    if (done.start == 0 && time_ns != 0) done.start = now.count();
    done.end = done.start + time_ns;
    done.deviceId = device;
    done.streamId = 7;
    done.correlationId = correlation;
    record(done, complete);
  }

  uint32_t device = 0;

 private:
  CUgraphNode new_node() { return reinterpret_cast<CUgraphNode>(++node_count_); }

  DriverSide* cupti_ = nullptr;
  void* library_ = nullptr;
  uintptr_t node_count_ = 0;
  uint32_t correlation_ = 0;
};
