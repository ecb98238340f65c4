// A libcupti that fakes subscription and delivery, and aborts on a call that NVIDIA's documents forbid.
// Parsing, callback names, the version and the clock work without a GPU, so they are the real library's.
//
// It takes every liberty that the headers allow. Each thread that launches asks for a buffer of its own,
// there and then. One unfinished record keeps a whole buffer back. Buffers come back out of order, and full
// ones on a thread of CUPTI's. A forced flush gives records without times. Variables whose names start with
// DOUBLE_ add faults.
#include "cupti_double.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace {

void forbid(bool happened, const char* what) {
  if (!happened) return;
  std::fprintf(stderr, "libcupti double: %s\n", what);
  std::abort();
}

void hang_if(const char* variable) {
  while (std::getenv(variable)) pause();
}

thread_local bool may_flush = true;

struct Buffer {
  /// Every record of work has its two times in the same place.
  struct Times {
    static constexpr size_t kOffset = 16;
    uint8_t* place;
    uint64_t values[2];
  };

  std::thread::id thread = std::this_thread::get_id();
  uint8_t* memory = nullptr;
  size_t bytes = 0, max_records = 0, used = 0, records = 0;
  bool is_full = false;
  std::vector<Times> unfinished;
};

struct Double final : DriverSide {
  bool is_subscribed() override { return subscriber != nullptr; }

  void callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) override {
    if (!subscriber || !callbacks.contains({domain, id})) return;
    if (!heap[0]) heap[0] = std::malloc(kCuptiHeapBytes);
    const bool before = std::exchange(may_flush, domain != CUPTI_CB_DOMAIN_RESOURCE);
    subscriber(user_data, domain, id, data);
    may_flush = before;
  }

  void record(const void* record, size_t bytes, bool complete) override {
    const std::lock_guard lock(mutex);
    const CUpti_ActivityKind kind = static_cast<const CUpti_Activity*>(record)->kind;
    // CUPTI sends its own overhead records unasked when something goes wrong.
    if (!request || (!kinds.contains(kind) && kind != CUPTI_ACTIVITY_KIND_OVERHEAD)) return;
    Buffer* buffer = open_buffer();
    if (buffer && (buffer->used + bytes > buffer->bytes || buffer->records == buffer->max_records)) {
      close(*std::exchange(buffer, nullptr));
    }
    if (!buffer) buffer = &new_buffer();
    uint8_t* const place = buffer->memory + buffer->used;
    std::memcpy(place, record, bytes);
    buffer->used += bytes;
    ++buffer->records;
    if (complete) return;
    Buffer::Times& times = buffer->unfinished.emplace_back(Buffer::Times{place + Buffer::Times::kOffset, {}});
    std::memcpy(times.values, times.place, sizeof times.values);
    std::memset(times.place, 0, sizeof times.values);
  }

  Buffer* open_buffer() {
    const auto found = std::ranges::find_if(buffers, [](const Buffer& each) {
      return !each.is_full && each.thread == std::this_thread::get_id();
    });
    return found == buffers.end() ? nullptr : &*found;
  }

  Buffer& new_buffer() {
    Buffer& buffer = buffers.emplace_front();
    const bool before = std::exchange(may_flush, false);
    request(&buffer.memory, &buffer.bytes, &buffer.max_records);
    may_flush = before;
    forbid(!buffer.memory || reinterpret_cast<uintptr_t>(buffer.memory) % 8 != 0,
           "a buffer was refused or is misaligned");
    forbid(buffer.bytes < 1'000'000 || buffer.bytes > 10 << 20, "a buffer is not of 1 to 10 MB");
    forbid(std::ranges::count(buffers, buffer.memory, &Buffer::memory) > 1, "a buffer was given twice");
    if (buffer.max_records == 0) buffer.max_records = SIZE_MAX;
    return buffer;
  }

  void close(Buffer& buffer) {
    buffer.is_full = true;
    if (!std::exchange(has_worker, true)) std::thread([this] { work(); }).detach();
    changed.notify_all();
  }

  static bool is_due(const Buffer& buffer) { return buffer.is_full && buffer.unfinished.empty(); }

  [[noreturn]] void work() {
    std::unique_lock lock(mutex);
    heap[1] = std::malloc(kCuptiHeapBytes);
    for (;; changed.wait(lock)) hand_over(is_due);
  }

  /// The newest first.
  void hand_over(auto is_wanted) {
    may_flush = false;
    std::erase_if(buffers, [&](const Buffer& buffer) {
      if (!is_wanted(buffer)) return false;
      complete(nullptr, 0, buffer.memory, buffer.bytes, buffer.used);
      return true;
    });
    may_flush = true;
    changed.notify_all();
  }

  void synchronise() override {
    const std::lock_guard lock(mutex);
    for (Buffer& buffer : buffers) {
      for (const Buffer::Times& times : std::exchange(buffer.unfinished, {}))
        std::memcpy(times.place, times.values, sizeof times.values);
    }
    changed.notify_all();
  }

  void deliver() override {
    std::unique_lock lock(mutex);
    if (Buffer* const buffer = open_buffer()) close(*buffer);
    changed.wait(lock, [&] { return std::ranges::none_of(buffers, is_due); });
  }

  void flush(bool forced) {
    const std::lock_guard lock(mutex);
    hand_over([&](const Buffer& buffer) { return forced || buffer.unfinished.empty(); });
    ++flush_count;
  }

  void drop(size_t records) override {
    const std::lock_guard lock(mutex);
    dropped += records;
  }
  void discard() override {
    const std::lock_guard lock(mutex);
    buffers.clear();
  }
  void fail(const char* message) override {
    CUpti_StateData data{};
    data.notification = {CUPTI_ERROR_OUT_OF_MEMORY, message};
    const std::lock_guard lock(mutex);
    callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
    callbacks.clear();
    kinds.clear();
  }
  size_t undelivered() override {
    const std::lock_guard lock(mutex);
    return buffers.size();
  }
  size_t flushes() override { return flush_count; }

  pid_t pid = 0;
  CUpti_CallbackFunc subscriber = nullptr;
  std::atomic<int> subscriber_count = 0;
  void* user_data = nullptr;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> callbacks;
  std::set<CUpti_ActivityKind> kinds;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::recursive_mutex mutex;
  std::condition_variable_any changed;
  std::list<Buffer> buffers;
  bool has_worker = false;
  void* heap[2] = {};
  size_t dropped = 0;
  std::atomic<size_t> flush_count = 0;
};

/// Never destroyed, since it is called from exit handlers.
Double& the_double() {
  static Double& state = *new Double;
  return state;
}

Double& subscribed() {
  forbid(!the_double().subscriber, "a call was made without a subscription");
  forbid(the_double().pid != getpid(), "a call was made in a forked child");
  return the_double();
}

template <class Function>
Function* real(Function* /*like*/, const char* name) {
  subscribed();
  static void* const library = dlopen(REAL_CUPTI, RTLD_NOW | RTLD_LOCAL);
  forbid(!library, "the real libcupti cannot be loaded");
  return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

DriverSide* cupti_double_driver_side() { return &the_double(); }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* user_data) {
  Double& state = the_double();
  state.pid = getpid();
  // As a CUPTI does that is newer than the driver.
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&forbid), &self);
  const char* const unsuitable = std::getenv("DOUBLE_TOO_NEW_IF_NAMED");
  if (unsuitable && std::string_view(self.dli_fname).ends_with(unsuitable))
    return CUPTI_ERROR_NOT_INITIALIZED;
  if (state.subscriber || std::getenv("DOUBLE_SLOT_TAKEN"))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscriber = callback;
  state.user_data = user_data;
  ++state.subscriber_count;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  subscribed().callbacks.clear();
  subscribed().subscriber = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  Double& state = the_double();
  const std::lock_guard lock(state.mutex);
  state.buffers.clear();
  state.kinds.clear();
  state.callbacks.clear();
  state.subscriber = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t /*enable*/, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  forbid(domain == CUPTI_CB_DOMAIN_RUNTIME_API, "the runtime domain would count each call twice");
  const char* name = "";
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) cuptiGetCallbackName(domain, id, &name);
  forbid(std::getenv("DOUBLE_FORBIDS_TRACING") && std::string_view(name).starts_with("cuLaunchKernel"),
         "launches are interrupted");
  subscribed().callbacks.emplace(domain, id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  forbid(kind == CUPTI_ACTIVITY_KIND_KERNEL, "KERNEL serialises the GPU");
  forbid(kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE, "GRAPH_TRACE hides a graph's nodes");
  forbid(std::getenv("DOUBLE_FORBIDS_TRACING"), "records were enabled");
  if (std::getenv("DOUBLE_NO_PRIVILEGES")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  subscribed().kinds.insert(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && subscribed().subscriber_count == 1)
    hang_if("DOUBLE_HANGS_IN_DISABLE");
  const std::lock_guard lock(subscribed().mutex);
  subscribed().kinds.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc /*clock*/) {
  forbid(!subscribed().kinds.empty() && !std::getenv("DOUBLE_HANGS_IN_DISABLE"),
         "the clock was changed while records were enabled");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  forbid(subscribed().undelivered() != 0, "the buffer callbacks were replaced while a buffer was out");
  subscribed().request = request;
  subscribed().complete = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  forbid(!may_flush, "a flush was made in a buffer or resource callback");
  hang_if("DOUBLE_HANGS_IN_FLUSH");
  subscribed().flush(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/, size_t* dropped) {
  const std::lock_guard lock(subscribed().mutex);
  *dropped = std::exchange(subscribed().dropped, 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) {
  subscribed();
  *device = reinterpret_cast<uintptr_t>(context) - kFirstContext;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  subscribed();
  if (!node) return CUPTI_ERROR_INVALID_PARAMETER;
  *id = kFirstNodeId + reinterpret_cast<uintptr_t>(node);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  const CUptiResult result = real(cuptiGetVersion, __func__)(version);
  if (std::getenv("DOUBLE_FROM_THE_FUTURE")) *version = 150000;
  return result;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  return real(cuptiActivityGetNextRecord, __func__)(buffer, bytes, record);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  return real(cuptiGetCallbackName, __func__)(domain, id, name);
}

CUptiResult cuptiGetTimestamp(uint64_t* timestamp) { return real(cuptiGetTimestamp, __func__)(timestamp); }
