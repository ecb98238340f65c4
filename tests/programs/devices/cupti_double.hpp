// The side of the libcupti double that faces the driver. It delivers only what has been enabled.
#pragma once

#include <cupti.h>

class DriverSide {
 public:
  /// Whether the profiler chose this copy of the library.
  virtual bool is_subscribed() = 0;
  virtual void callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) = 0;
  /// A record that is not `complete` has no times yet, and keeps back the whole buffer that it is in.
  virtual void record(const void* record, size_t bytes, bool complete) = 0;
  /// The GPU finishes all that it was given, so every record gets its times.
  virtual void synchronise() = 0;
  /// As when this thread's buffer fills up. Returns once CUPTI's own thread has delivered what it can.
  virtual void deliver() = 0;
  virtual void drop(size_t records) = 0;
  /// As a device reset does with what has not been delivered.
  virtual void discard() = 0;
  /// CUPTI gives up, and shuts itself down.
  virtual void fail(const char* message) = 0;
  /// The number of buffers that the profiler has given and not got back.
  virtual size_t undelivered() = 0;
  /// The number of times that the profiler has asked for a flush.
  virtual size_t flushes() = 0;

 protected:
  ~DriverSide() = default;
};

/// A context's handle is its device's ordinal plus this.
constexpr uintptr_t kFirstContext = 0x1000;
/// A graph node's id is its handle plus this.
constexpr uint64_t kFirstNodeId = uint64_t{1} << 32;
/// What the double takes from malloc, once on a thread of the program's and once on its own.
constexpr size_t kCuptiHeapBytes = 7 << 20;

extern "C" DriverSide* cupti_double_driver_side();
