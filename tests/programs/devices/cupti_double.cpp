// A libcupti that fakes subscription and delivery, and aborts on a call that NVIDIA's documents forbid.
// Parsing, callback names, the version and the clock work without a GPU, so they are the real library's.
#include "cupti_double.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace {

void forbid(bool happened, const char* what) {
  if (!happened) return;
  std::fprintf(stderr, "libcupti double: %s\n", what);
  std::abort();
}

thread_local bool may_flush = true;

struct Double final : DriverSide {
  void callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) override {
    if (!subscriber || !callbacks.contains({domain, id})) return;
    const bool before = std::exchange(may_flush, domain != CUPTI_CB_DOMAIN_RESOURCE);
    subscriber(user_data, domain, id, data);
    may_flush = before;
  }

  void record(const void* record, size_t bytes, bool complete) override {
    const std::lock_guard lock(mutex);
    const CUpti_ActivityKind kind = static_cast<const CUpti_Activity*>(record)->kind;
    // CUPTI sends its own overhead records unasked when something goes wrong.
    if (!kinds.contains(kind) && kind != CUPTI_ACTIVITY_KIND_OVERHEAD) return;
    std::vector<uint8_t>& queue = complete ? finished : unfinished;
    queue.insert(queue.end(), static_cast<const uint8_t*>(record),
                 static_cast<const uint8_t*>(record) + bytes);
  }

  void deliver() override { flush(false); }

  void flush(bool forced) {
    const std::lock_guard lock(mutex);
    hand_over(finished);
    if (forced) hand_over(unfinished);
  }

  void hand_over(std::vector<uint8_t>& records) {
    if (records.empty() || !request) return;
    may_flush = false;
    uint8_t* buffer = nullptr;
    size_t bytes = 0, max_records = 0;
    request(&buffer, &bytes, &max_records);
    forbid(!buffer || reinterpret_cast<uintptr_t>(buffer) % 8 != 0, "a buffer was refused or is misaligned");
    forbid(bytes < 1'000'000 || bytes > 10 << 20 || bytes < records.size(), "a buffer is not of 1 to 10 MB");
    std::memcpy(buffer, records.data(), records.size());
    complete(nullptr, 0, buffer, bytes, records.size());
    records.clear();
    may_flush = true;
  }

  void drop(size_t records) override {
    const std::lock_guard lock(mutex);
    dropped += records;
  }
  void discard() override {
    const std::lock_guard lock(mutex);
    finished.clear();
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
    return finished.size();
  }

  pid_t pid = 0;
  CUpti_CallbackFunc subscriber = nullptr;
  void* user_data = nullptr;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> callbacks;
  std::set<CUpti_ActivityKind> kinds;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  std::recursive_mutex mutex;
  std::vector<uint8_t> finished, unfinished;
  size_t dropped = 0;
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
  if (state.subscriber || std::getenv("DOUBLE_SLOT_TAKEN"))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  state.subscriber = callback;
  state.user_data = user_data;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*handle*/) {
  subscribed().callbacks.clear();
  subscribed().subscriber = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t /*enable*/, CUpti_SubscriberHandle /*handle*/,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  forbid(domain == CUPTI_CB_DOMAIN_RUNTIME_API, "the runtime domain would count each call twice");
  subscribed().callbacks.emplace(domain, id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  forbid(kind == CUPTI_ACTIVITY_KIND_KERNEL, "KERNEL serialises the GPU");
  forbid(kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE, "GRAPH_TRACE hides a graph's nodes");
  if (std::getenv("DOUBLE_NO_PRIVILEGES")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  subscribed().kinds.insert(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(subscribed().mutex);
  subscribed().kinds.erase(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc /*clock*/) {
  forbid(!subscribed().kinds.empty(), "the clock was changed while records were enabled");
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
