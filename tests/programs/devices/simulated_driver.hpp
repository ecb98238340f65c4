// Plays NVIDIA's driver: starts the injection, then raises callbacks and records from the caller's own stack.
#pragma once

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <functional>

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
    void* const cupti =
        dlopen(CUDA_VERSION >= 13000 ? "libcupti.so.13" : "libcupti.so.12", RTLD_NOW | RTLD_NOLOAD);
    if (void* const entry = cupti ? dlsym(cupti, "cupti_double_driver_side") : nullptr)
      cupti_ = reinterpret_cast<decltype(&cupti_double_driver_side)>(entry)();
  }

  DriverSide& cupti() const { return *cupti_; }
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

  /// A call on a stream that is being captured into `graph`.
  template <class Parameters>
  void capture(CUgraph graph, CUpti_CallbackId id, const Parameters& parameters) {
    CUpti_GraphData node{.graph = graph};
    call(id, parameters, CUDA_SUCCESS, [&] { resource(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, &node); });
  }

  void resource(CUpti_CallbackId id, void* descriptor = nullptr) const {
    const CUpti_ResourceData data{.context = context(), .resourceDescriptor = descriptor};
    if (cupti_) cupti_->callback(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  }

  template <class Record>
  void record(const Record& record, bool complete = true) const {
    if (cupti_) cupti_->record(&record, sizeof record, complete);
  }

  /// Work that starts now. With a `time_ns` of 0 it has no timestamps.
  template <class Record>
  void work(Record done, uint32_t correlation, uint64_t time_ns, bool complete = true) const {
    const auto now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
    done.start = time_ns ? now.count() : 0;
    done.end = done.start + time_ns;
    done.deviceId = device;
    done.streamId = 7;
    done.correlationId = correlation;
    record(done, complete);
  }

  uint32_t device = 0;

 private:
  DriverSide* cupti_ = nullptr;
  uint32_t correlation_ = 0;
};
