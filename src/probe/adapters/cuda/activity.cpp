// CUPTI's activity records, and the buffers that they come in.
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>

#include "probe/adapters/cuda/devices.hpp"
#include "probe/adapters/cuda/injection.hpp"
#include "probe/adapters/cuda/records.hpp"
#include "wire/sent_names.hpp"

namespace memtally::probe::cuda {
namespace {

// Plain KERNEL would serialise the GPU, and GRAPH_TRACE would hide a graph's nodes.
constexpr CUpti_ActivityKind kNeededKinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET,
                                               CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
// Not every device has peers or pools. A pool that grows says so only in the record of an allocation.
constexpr CUpti_ActivityKind kOptionalKinds[] = {CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMORY2,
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

constinit bool has_copy_counts = false;
constinit wire::SentNames kernel_names;

void pair_clocks() {
  constexpr uint64_t kUndisturbedNs = 50'000;
  uint64_t theirs = 0;
  const uint64_t before = monotonic_ns();
  if (cupti.cuptiGetTimestamp(&theirs) != CUPTI_SUCCESS) return;
  const uint64_t gap = monotonic_ns() - before;
  const uint64_t offset = before + gap / 2 - theirs;
  // A change that is within the error of the measurement would only make kernels seem to overlap.
  const bool has_moved = offset - cupti_clock_offset + kUndisturbedNs > 2 * kUndisturbedNs;
  if ((gap < kUndisturbedNs && has_moved) || cupti_clock_offset == 0) cupti_clock_offset = offset;
}

template <class Record>
wire::DeviceActivity activity_of(const Record& record, wire::DeviceWork work, uint64_t bytes) {
  const bool timed = record.start != 0 && record.end != 0;
  const uint64_t offset = cupti_clock_offset;
  return {.api = kApi,
          .device = seen_device(record.deviceId),
          .queue = record.streamId,
          .correlation = record.correlationId,
          .work = work,
          .bytes = bytes,
          .begin_ns = timed ? record.start + offset : 0,
          .end_ns = timed ? record.end + offset : 0,
          .node = record.graphNodeId};
}

void report_kernel(const KernelRecord& kernel) {
  wire::DeviceActivity activity = activity_of(kernel, wire::DeviceWork::kernel, 0);
  if (!kernel.name || !*kernel.name) return send(activity);
  kernel_names.send_once(kernel.name, [&](uint64_t id, std::string_view name) {
    activity.kernel_id = id;
    activity.kernel = name;
    send(activity);
  });
}

wire::DeviceWork direction_of(const CopyRecord& copy) {
  switch (copy.copyKind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
      return wire::DeviceWork::upload;
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
    case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
      return wire::DeviceWork::download;
    default:
      return wire::DeviceWork::copy;
  }
}

void report_copy(const CopyRecord& copy) {
  if (copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH) {
    // The call of a graph's node is the launch of the whole graph, whose other nodes still need it.
    if (copy.graphNodeId == 0) send(wire::DeviceCalled{.correlation = copy.correlationId, .withdrawn = true});
    return;
  }
  wire::DeviceActivity activity = activity_of(copy, direction_of(copy), copy.bytes);
  if (has_copy_counts) {
    std::memcpy(&activity.count, reinterpret_cast<const char*>(&copy) + kCopyCountOffset,
                sizeof activity.count);
    activity.count = std::max<uint64_t>(activity.count, 1);
  }
  send(activity);
}

void report_pool_use(const MemoryRecord& use) {
  if (use.memoryPoolConfig.memoryPoolType != CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL) return;
  send(wire::DevicePoolSized{kApi, seen_device(use.deviceId), use.memoryPoolConfig.address,
                             use.memoryPoolConfig.pool.size});
}

void report_pool(const PoolRecord& pool) {
  if (pool.memoryPoolType == CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED) return;
  const bool destroyed = pool.memoryPoolOperationType == CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED;
  send(wire::DevicePoolSized{kApi, seen_device(pool.deviceId), pool.address, destroyed ? 0 : pool.size});
}

void report_record(const CUpti_Activity* record) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return report_kernel(*reinterpret_cast<const KernelRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return report_copy(*reinterpret_cast<const CopyRecord*>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY2: {
      const auto& copy = *reinterpret_cast<const PeerCopyRecord*>(record);
      return send(activity_of(copy, wire::DeviceWork::copy, copy.bytes));
    }
    case CUPTI_ACTIVITY_KIND_MEMSET: {
      const auto& set = *reinterpret_cast<const SetRecord*>(record);
      return send(activity_of(set, wire::DeviceWork::fill, set.bytes));
    }
    case CUPTI_ACTIVITY_KIND_MEMORY2:
      return report_pool_use(*reinterpret_cast<const MemoryRecord*>(record));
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
  if (is_injected_process()) {  // In a forked child the mutex may be held for good.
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

void report_buffer(uint8_t* buffer, size_t used) {
  CUpti_Activity* record = nullptr;
  CUptiResult result = used == 0 ? CUPTI_ERROR_MAX_LIMIT_REACHED : CUPTI_SUCCESS;
  while (result == CUPTI_SUCCESS &&
         (result = cupti.cuptiActivityGetNextRecord(buffer, used, &record)) == CUPTI_SUCCESS)
    report_record(record);
  // The record that CUPTI could not read is lost. The launches among those after it count as unanswered.
  if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) send(wire::DeviceRecordsDropped{1});
}

void CUPTIAPI on_buffer_completed(CUcontext context, uint32_t stream, uint8_t* buffer, size_t /*bytes*/,
                                  size_t used) {
  if (!is_injected_process() || !buffer) return;
  // A program that has subscribed can turn records on and leave our callbacks in place.
  if (holds_records()) {
    report_buffer(buffer, used);
    report_dropped(context, stream);
  }

  pthread_mutex_lock(&spare_mutex);
  auto* const spare = reinterpret_cast<SpareBuffer*>(buffer);
  spare->next = spare_buffers;
  spare_buffers = spare;
  pthread_mutex_unlock(&spare_mutex);
}

}  // namespace

CUptiResult enable_activity() {
  uint32_t version = 0;
  has_copy_counts = cupti.cuptiGetVersion(&version) == CUPTI_SUCCESS && version >= kFirstCuptiWithCopyCount;
  pair_clocks();
  CUptiResult result = cupti.cuptiActivityRegisterCallbacks(on_buffer_requested, on_buffer_completed);
  for (const CUpti_ActivityKind kind : kNeededKinds)
    if (result == CUPTI_SUCCESS) result = cupti.cuptiActivityEnable(kind);
  for (const CUpti_ActivityKind kind : kOptionalKinds)
    if (result == CUPTI_SUCCESS) cupti.cuptiActivityEnable(kind);
  return result;
}

void disable_activity() {
  // Kernels come last, since that is the call which XLA avoids before CUDA 13, for fear of a deadlock.
  for (const CUpti_ActivityKind kind : kOptionalKinds)
    if (holds_records()) cupti.cuptiActivityDisable(kind);
  for (const CUpti_ActivityKind kind : kNeededKinds)
    if (holds_records()) cupti.cuptiActivityDisable(kind);
}

void flush_activity(uint32_t flag) {
  pair_clocks();
  cupti.cuptiActivityFlushAll(flag);
  report_dropped(nullptr, 0);  // They can be dropped without any buffer coming back.
}

}  // namespace memtally::probe::cuda
