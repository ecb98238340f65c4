// Uses CUPTI in the order in which torch.profiler does, and aborts unless it has CUPTI to itself.
#include <cupti.h>
#include <dlfcn.h>

#include <cstdlib>

namespace {

alignas(8) uint8_t own_buffer[1 << 20];
int records = 0;

void expect(bool holds) {
  if (!holds) std::abort();
}

void on_requested(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  *buffer = own_buffer;
  *bytes = sizeof own_buffer;
  *max_records = 0;
}

void on_completed(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                  size_t used) {
  expect(buffer == own_buffer);
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;)
    ++records;
}

void on_callback(void* /*unused*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                 const void* /*data*/) {}

}  // namespace

/// With a `library` it finds the functions there by name, as XLA does.
extern "C" void start_profiling(bool subscribes, void* library) {
#define FUNCTION(name) (library ? reinterpret_cast<decltype(&(name))>(dlsym(library, #name)) : (name))
  CUpti_SubscriberHandle subscriber = nullptr;
  if (subscribes) expect(FUNCTION(cuptiSubscribe)(&subscriber, on_callback, nullptr) == CUPTI_SUCCESS);
  FUNCTION(cuptiActivityRegisterTimestampCallback)([] { return uint64_t{1}; });
  FUNCTION(cuptiActivityRegisterCallbacks)(on_requested, on_completed);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

extern "C" void stop_profiling() {
  cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  expect(records == 1);
}
