// What a runtime or an adapter says about its own work: operations, steps, pools and buffers.
// Times are CLOCK_MONOTONIC nanoseconds. An empty text means "not known".
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

/// Sent with a stack. The innermost open operation of a thread owns what that thread does; a phase owns it
/// only while no operation is open.
struct OperationBegin {
  static constexpr Kind kKind = kind_in(Family::operation, 0);
  uint64_t time_ns = 0;
  std::string_view name;
  std::string_view category;  ///< The caller's class of operations, such as "BLAS".
  bool is_phase = false;
  uint64_t token = 0;  ///< Not zero for a range that may end out of order or on another thread.
  void fields(auto& visit) { visit(time_ns, name, category, is_phase, token); }
};

/// Ends the range with this token, or with token 0 the thread's innermost one that has none.
struct OperationEnd {
  static constexpr Kind kKind = kind_in(Family::operation, 1);
  uint64_t time_ns = 0;
  uint64_t token = 0;
  void fields(auto& visit) { visit(time_ns, token); }
};

/// One iteration of the program's main loop is over.
struct Step {
  static constexpr Kind kKind = kind_in(Family::operation, 2);
  uint64_t time_ns = 0;
  void fields(auto& visit) { visit(time_ns); }
};

/// Who hands out the ids of buffers and pools. An id is unique among the live ones of its source.
enum class Source : uint8_t { library, torch, numpy, ggml };

/// Sent with a stack. Memory that a runtime has reserved in order to place buffers in it.
struct PoolCreated {
  static constexpr Kind kKind = kind_in(Family::buffer, 0);
  Source source{};
  uint64_t id = 0;
  uint64_t bytes = 0;
  std::string_view name;
  std::string_view device;  ///< Empty for the host.
  void fields(auto& visit) { visit(source, id, bytes, name, device); }
};

/// Also ends the buffers that are still in the pool.
struct PoolDestroyed {
  static constexpr Kind kKind = kind_in(Family::buffer, 1);
  Source source{};
  uint64_t id = 0;
  void fields(auto& visit) { visit(source, id); }
};

/// What a thread is doing for a model. `forward` is inside the call of a module.
enum class Pass : uint8_t { none, forward, backward, optimizer };

/// Sent with a stack.
struct BufferCreated {
  static constexpr Kind kKind = kind_in(Family::buffer, 2);
  Source source{};
  uint64_t id = 0;
  uint64_t bytes = 0;
  uint64_t pool = 0;  ///< 0 for none.
  std::string_view name;
  std::string_view dtype;  ///< Short, such as "f32".
  bool has_shape = false;  ///< A scalar has an empty shape.
  std::span<const int64_t> shape;
  std::string_view device;     ///< Empty for the host.
  std::string_view operation;  ///< Empty for the thread's open operation.
  bool is_view = false;        ///< Laid over bytes that other buffers use too: listed, but never summed.
  uint64_t view_of = 0;        ///< The buffer under a view, if known. Like a pool, it lends its device.
  bool is_resized = false;     ///< It takes the place of the buffer that was destroyed last.
  uint64_t block_bytes = 0;    ///< What its allocator set aside for it, if that is more than `bytes`.
  Pass pass = Pass::none;
  uint64_t module = 0;  ///< The innermost that is being called: see ModuleSeen.
  void fields(auto& visit) {
    visit(source, id, bytes, pool, name, dtype, has_shape, shape, device, operation, is_view, view_of,
          is_resized, block_bytes, pass, module);
  }
};

/// Adds what was not yet known when the buffer was created.
struct BufferDescribed {
  static constexpr Kind kKind = kind_in(Family::buffer, 3);
  Source source{};
  uint64_t id = 0;
  std::string_view name;
  std::string_view dtype;
  bool has_shape = false;
  std::span<const int64_t> shape;
  void fields(auto& visit) { visit(source, id, name, dtype, has_shape, shape); }
};

/// An unknown id is ignored: a forked child frees what it inherited.
struct BufferDestroyed {
  static constexpr Kind kKind = kind_in(Family::buffer, 4);
  Source source{};
  uint64_t id = 0;
  void fields(auto& visit) { visit(source, id); }
};

/// The program's own buffer log found an anomaly that the other events do not show.
struct BufferMisused {
  static constexpr Kind kKind = kind_in(Family::buffer, 5);
  Source source{};
  uint64_t id = 0;
  void fields(auto& visit) { visit(source, id); }
};

/// Nothing keeps the buffer but a view of a small part of it. It may be sent more than once.
struct BufferPinned {
  static constexpr Kind kKind = kind_in(Family::buffer, 6);
  Source source{};
  uint64_t id = 0;
  void fields(auto& visit) { visit(source, id); }
};

/// Sent with a stack. A tensor was laid over storage that the framework may not have allocated. If that lies
/// in a mapped file, it is a buffer for as long as the mapping lasts.
struct BufferAdopted {
  static constexpr Kind kKind = kind_in(Family::buffer, 7);
  Source source{};
  uint64_t id = 0;  ///< Its address.
  uint64_t bytes = 0;
  void fields(auto& visit) { visit(source, id, bytes); }
};

}  // namespace memtally::wire
