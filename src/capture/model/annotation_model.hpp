// What runtimes and adapters say of their own work: operations, steps, buffers and counters.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

/// All calls of one name.
struct Operation {
  std::string name;
  std::string category;
  bool is_phase = false;
  uint64_t calls = 0;
  uint64_t time_ns = 0;       ///< From begin to end.
  uint64_t self_time_ns = 0;  ///< Without the operations inside it.
  uint64_t min_time_ns = 0;
  uint64_t max_time_ns = 0;
  uint64_t allocations =
      0;  ///< Host blocks and mappings. Only a phase includes those of the calls inside it.
  uint64_t allocated_bytes = 0;
};

struct StepMark {
  uint64_t number = 0;  ///< From 1.
  uint64_t time_ns = 0;
};

/// One call of an operation on a thread, or one command on a device's queue.
struct Span {
  enum class Kind : uint8_t { operation, phase, kernel, to_device, from_device, device_other };
  Kind kind = Kind::operation;
  std::string name;
  uint64_t begin_ns = 0;
  uint64_t duration_ns = 0;
  uint32_t device = 0;  ///< For a device's work: its index in Process::devices.
  uint64_t track = 0;   ///< The thread's id, or the queue's number.
  uint64_t bytes = 0;
};

/// Buffers that are alike in all but their address.
struct BufferGroup {
  uint64_t bytes = 0;  ///< Of all of them together.
  uint64_t count = 0;
  std::string name;
  std::string dtype;
  std::optional<std::vector<int64_t>> shape;
  std::string operation;
  std::string pool;
  std::string device;    ///< Empty for the host.
  bool is_view = false;  ///< Shares its bytes with other buffers: never add it to a total.
  StackId stack{};
};

/// The pools of one name.
struct Pool {
  std::string name;
  std::string device;
  uint64_t reserved_bytes = 0;  ///< The most at once.
  uint64_t peak_used_bytes = 0;
  StackId stack{};
};

/// The host and each device have a peak of their own.
struct Buffers {
  uint64_t created = 0;
  uint64_t anomalies = 0;
  std::vector<BufferGroup> at_peak;
  std::vector<BufferGroup> at_end;
  std::vector<Pool> pools;
  std::vector<StackValue> pinned;  ///< The bytes of buffers that were seen to be kept only by a small view.
};

struct Counter {
  struct Sample {
    uint64_t time_ns = 0;
    double value = 0;
  };
  std::string category;
  std::string name;
  std::string description;
  std::string units;
  std::optional<uint32_t> core;  ///< For a counter that has one value per core.
  bool is_delta = false;
  double value = 0;             ///< Multiplied out. A delta's total, else the last.
  std::vector<Sample> samples;  ///< `value` as it stood at each time; thinned to a budget.
};

}  // namespace memtally::capture
