// The side of the libcupti double that faces the driver. It delivers only what has been enabled.
#pragma once

#include <cupti.h>

class DriverSide {
 public:
  virtual void callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) = 0;
  /// Only a forced flush delivers a record that is not `complete`.
  virtual void record(const void* record, size_t bytes, bool complete) = 0;
  /// As when a buffer fills up.
  virtual void deliver() = 0;
  virtual void drop(size_t records) = 0;
  /// As a device reset does with what has not been delivered.
  virtual void discard() = 0;
  /// CUPTI gives up, and shuts itself down.
  virtual void fail(const char* message) = 0;
  virtual size_t undelivered() = 0;

 protected:
  ~DriverSide() = default;
};

/// A context's handle is its device's ordinal plus this.
constexpr uintptr_t kFirstContext = 0x1000;

extern "C" DriverSide* cupti_double_driver_side();
