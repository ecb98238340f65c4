// An injection that writes what CUPTI delivers to cupti-stream.txt, so that the simulated driver can be held
// against a real one. It uses none of memtally's code.
#include <cupti.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

constexpr size_t kBufferBytes = 1 << 20;
std::FILE* stream = nullptr;

void on_callback(void* /*unused*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API) {
    std::fprintf(stream, "resource %u\n", id);
    return;
  }
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const bool entering = call.callbackSite == CUPTI_API_ENTER;
  const char* name = "";
  cuptiGetCallbackName(domain, id, &name);
  std::fprintf(stream, "callback %s %s correlation=%u result=%d\n", name, entering ? "enter" : "exit",
               call.correlationId, entering ? 0 : *static_cast<const int*>(call.functionReturnValue));
}

void on_requested(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(*bytes = kBufferBytes));
  *max_records = 0;
}

void on_completed(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*bytes*/,
                  size_t used) {
  flockfile(stream);
  std::fprintf(stream, "buffer %zu ", used);
  for (size_t i = 0; i < used; ++i) std::fprintf(stream, "%02x", buffer[i]);
  std::fputc('\n', stream);
  funlockfile(stream);
  std::free(buffer);
}

}  // namespace

extern "C" int InitializeInjection() {
  if (stream) return 1;
  stream = std::fopen("cupti-stream.txt", "w");
  CUpti_SubscriberHandle subscriber = nullptr;
  if (!stream || cuptiSubscribe(&subscriber, on_callback, nullptr) != CUPTI_SUCCESS) return 0;
  for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id)
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  for (CUpti_CallbackId id = 1; id < CUPTI_CBID_RESOURCE_SIZE; ++id)
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  cuptiActivityRegisterCallbacks(on_requested, on_completed);
  for (const CUpti_ActivityKind kind :
       {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL})
    cuptiActivityEnable(kind);
  std::atexit([] { cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); });
  return 1;
}
