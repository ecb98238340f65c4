// CUPTI's activity records, and the buffers that they come in.
#include <pthread.h>

#include <atomic>
#include <cstddef>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/injection.hpp"
#include "probe/adapters/cuda/records.hpp"
#include "wire/notice.hpp"

namespace memtally::probe::cuda {
namespace {

// Plain KERNEL would serialise the GPU, and GRAPH_TRACE would hide a graph's nodes.
constexpr CUpti_ActivityKind kNeededKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                               CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};
// Not every device has peers or pools.
constexpr CUpti_ActivityKind kOptionalKinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY2,
                                                 CUPTI_ACTIVITY_KIND_MEMORY_POOL};

/// From CUDA 13 every thread that launches gets one, so they are as small as CUPTI advises.
constexpr size_t kActivityBufferBytes = size_t{1} << 20;

struct SpareBuffer {
  SpareBuffer* next;
};
pthread_mutex_t spare_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit SpareBuffer* spare_buffers = nullptr;

/// Our clock minus CUPTI's, modulo 2^64. CUPTI's is usually the wall clock, which can be stepped.
constinit std::atomic<uint64_t> cupti_clock_offset = 0;

void pair_clocks() {
  constexpr uint64_t kUndisturbedNs = 50'000;
  uint64_t theirs = 0;
  const uint64_t before = monotonic_ns();
  if (cupti.cuptiGetTimestamp(&theirs) != CUPTI_SUCCESS) return;
  const uint64_t gap = monotonic_ns() - before;
  if (gap < kUndisturbedNs || cupti_clock_offset == 0) cupti_clock_offset = before + gap / 2 - theirs;
}

template <class Record>
void report_work(const Record& record, wire::DeviceWork work, uint64_t bytes, const char* kernel = nullptr) {
  const bool timed = record.start != 0 && record.end != 0;
  const uint64_t offset = cupti_clock_offset;
  send(wire::DeviceActivity{kApi, seen_device(record.deviceId), record.streamId, record.correlationId, work,
                            bytes, timed ? record.start + offset : 0, timed ? record.end + offset : 0,
                            kernel ? kernel : ""});
}

void report_copy(const CopyRecord& copy) {
  switch (copy.copyKind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
      return report_work(copy, wire::DeviceWork::upload, copy.bytes);
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
      return report_work(copy, wire::DeviceWork::download, copy.bytes);
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
      return send(wire::DeviceCalled{.correlation = copy.correlationId, .withdrawn = true});
    default:
      return report_work(copy, wire::DeviceWork::copy, copy.bytes);
  }
}

void report_pool(const PoolRecord& pool) {
  if (pool.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED) return;
  const bool destroyed = pool.memoryPoolOperationType == CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED;
  send(wire::DevicePoolSized{kApi, seen_device(pool.deviceId), pool.address, destroyed ? 0 : pool.size});
}

void report_record(const CUpti_Activity* record) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      const auto& kernel = *reinterpret_cast<const KernelRecord*>(record);
      return report_work(kernel, wire::DeviceWork::kernel, 0, kernel.name);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return report_copy(*reinterpret_cast<const CopyRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& copy = *reinterpret_cast<const PeerCopyRecord*>(record);
      return report_work(copy, wire::DeviceWork::copy, copy.bytes);
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      const auto& set = *reinterpret_cast<const SetRecord*>(record);
      return report_work(set, wire::DeviceWork::fill, set.bytes);
    }
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL:
      return report_pool(*reinterpret_cast<const PoolRecord*>(record));
    default:
      return;
  }
}

void report_dropped(CUcontext context, uint32_t stream) {
  size_t dropped = 0;
  if (cupti.cuptiActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS && dropped != 0)
    send(wire::DeviceRecordsDropped{dropped});
}

void CUPTIAPI on_buffer_requested(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  void* memory = nullptr;
  if (is_active()) {  // In a forked child the mutex may be held for good.
    pthread_mutex_lock(&spare_mutex);
    memory = spare_buffers;
    if (spare_buffers) spare_buffers = spare_buffers->next;
    pthread_mutex_unlock(&spare_mutex);
  }
  if (!memory) memory = map_own_memory(kActivityBufferBytes);
  *buffer = static_cast<uint8_t*>(memory);
  *bytes = memory ? kActivityBufferBytes : 0;
  *max_records = 0;
}

void CUPTIAPI on_buffer_completed(CUcontext context, uint32_t stream, uint8_t* buffer, size_t /*bytes*/,
                                  size_t used) {
  if (!is_active() || !buffer) return;
  CUpti_Activity* record = nullptr;
  CUptiResult result = used == 0 ? CUPTI_ERROR_MAX_LIMIT_REACHED : CUPTI_SUCCESS;
  while (result == CUPTI_SUCCESS &&
         (result = cupti.cuptiActivityGetNextRecord(buffer, used, &record)) == CUPTI_SUCCESS)
    report_record(record);
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED)
    send(wire::Notice{
        "CUPTI could not read one of its own buffers to the end. Some kernels and copies may be missing.",
        1});
  report_dropped(context, stream);

  pthread_mutex_lock(&spare_mutex);
  auto* const spare = reinterpret_cast<SpareBuffer*>(buffer);
  spare->next = spare_buffers;
  spare_buffers = spare;
  pthread_mutex_unlock(&spare_mutex);
}

}  // namespace

CUptiResult enable_activity() {
  pair_clocks();
  CUptiResult result = cupti.cuptiActivityRegisterCallbacks(on_buffer_requested, on_buffer_completed);
  for (const CUpti_ActivityKind kind : kNeededKinds)
    if (result == CUPTI_SUCCESS) result = cupti.cuptiActivityEnable(kind);
  for (const CUpti_ActivityKind kind : kOptionalKinds)
    if (result == CUPTI_SUCCESS) cupti.cuptiActivityEnable(kind);
  return result;
}

void disable_activity() {
  for (const CUpti_ActivityKind kind : kNeededKinds) cupti.cuptiActivityDisable(kind);
  for (const CUpti_ActivityKind kind : kOptionalKinds) cupti.cuptiActivityDisable(kind);
}

void flush_activity(uint32_t flag) {
  pair_clocks();
  cupti.cuptiActivityFlushAll(flag);
  report_dropped(nullptr, 0);  // They can be dropped without any buffer coming back.
}

}  // namespace memtally::probe::cuda
