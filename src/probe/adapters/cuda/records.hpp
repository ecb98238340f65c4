// The activity records that the CUPTI of these headers delivers.
//
// The library that a program brings can be of another release. That is safe because records only grow at the
// end: a build against any release checks that the fields that we read are still in their places.
#pragma once

#include <cupti_activity.h>
#include <cupti_version.h>

#include <cstddef>

namespace memtally::probe::cuda {

#if CUPTI_API_VERSION >= 130400
using KernelRecord = CUpti_ActivityKernel13;
#elif CUPTI_API_VERSION >= 130300
using KernelRecord = CUpti_ActivityKernel12;
#elif CUPTI_API_VERSION >= 130100
using KernelRecord = CUpti_ActivityKernel11;
#elif CUPTI_API_VERSION >= 130000
using KernelRecord = CUpti_ActivityKernel10;
#else
using KernelRecord = CUpti_ActivityKernel9;
#endif

#if CUPTI_API_VERSION >= 130400
using CopyRecord = CUpti_ActivityMemcpy7;
using SetRecord = CUpti_ActivityMemset5;
#elif CUPTI_API_VERSION >= 26  // CUDA 12.8
using CopyRecord = CUpti_ActivityMemcpy6;
using SetRecord = CUpti_ActivityMemset4;
#else
using CopyRecord = CUpti_ActivityMemcpy5;
using SetRecord = CUpti_ActivityMemset4;
#endif

#if CUPTI_API_VERSION >= 130500
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP5;
#else
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
#endif

#if CUPTI_API_VERSION >= 130000
using PoolRecord = CUpti_ActivityMemoryPool3;
#else
using PoolRecord = CUpti_ActivityMemoryPool2;
#endif

#if CUPTI_API_VERSION >= 26
using MemoryRecord = CUpti_ActivityMemory4;
#else
using MemoryRecord = CUpti_ActivityMemory3;
#endif

/// From CUDA 12.8 a copy's record ends in the number of copies that it stands for. Whether it is there
/// depends on the library, and not on these headers.
constexpr uint32_t kFirstCuptiWithCopyCount = 26;
constexpr size_t kCopyCountOffset = 88;
#if CUPTI_API_VERSION >= 26
static_assert(offsetof(CopyRecord, copyCount) == kCopyCountOffset);
#endif

/// CUPTI's numbers for CUDA 12.1 and 13.5, the first and last releases that have passed the checks below.
constexpr uint32_t kOldestKnownCupti = 18;
constexpr uint32_t kNewestKnownCupti = 130599;

template <class Record>
constexpr bool has_layout(size_t device, size_t correlation) {
  return offsetof(Record, start) == 16 && offsetof(Record, end) == 24 &&
         offsetof(Record, deviceId) == device && offsetof(Record, streamId) == device + 8 &&
         offsetof(Record, correlationId) == correlation;
}
static_assert(has_layout<KernelRecord>(40, 92) && offsetof(KernelRecord, name) == 104);
static_assert(has_layout<CopyRecord>(32, 44) && offsetof(CopyRecord, copyKind) == 4 &&
              offsetof(CopyRecord, bytes) == 8);
static_assert(has_layout<PeerCopyRecord>(32, 60) && offsetof(PeerCopyRecord, bytes) == 8);
static_assert(has_layout<SetRecord>(32, 44) && offsetof(SetRecord, bytes) == 8);
static_assert(offsetof(KernelRecord, graphNodeId) == 144 && offsetof(CopyRecord, graphNodeId) == 64 &&
              offsetof(PeerCopyRecord, graphNodeId) == 72 && offsetof(SetRecord, graphNodeId) == 64);
static_assert(offsetof(MemoryRecord, deviceId) == 52 &&
              offsetof(MemoryRecord, memoryPoolConfig.memoryPoolType) == 80 &&
              offsetof(MemoryRecord, memoryPoolConfig.address) == 88 &&
              offsetof(MemoryRecord, memoryPoolConfig.pool.size) == 104);
static_assert(offsetof(PoolRecord, memoryPoolOperationType) == 4 &&
              offsetof(PoolRecord, memoryPoolType) == 8 && offsetof(PoolRecord, deviceId) == 20 &&
              offsetof(PoolRecord, address) == 32 && offsetof(PoolRecord, size) == 40);

}  // namespace memtally::probe::cuda
