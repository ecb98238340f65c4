// Finds libcupti when a program starts CUDA. It is never linked: it must suit that program's driver.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <cstdint>
#include <span>

namespace memtally::probe::cuda {

#define MEMTALLY_CUPTI_FUNCTIONS(X)    \
  X(cuptiActivityDisable)              \
  X(cuptiActivityEnable)               \
  X(cuptiActivityFlushAll)             \
  X(cuptiActivityGetNextRecord)        \
  X(cuptiActivityGetNumDroppedRecords) \
  X(cuptiActivityRegisterCallbacks)    \
  X(cuptiEnableCallback)               \
  X(cuptiGetCallbackName)              \
  X(cuptiGetDeviceId)                  \
  X(cuptiGetGraphNodeId)               \
  X(cuptiGetTimestamp)                 \
  X(cuptiGetVersion)                   \
  X(cuptiSubscribe)                    \
  X(cuptiUnsubscribe)

struct CuptiFunctions {
#define MEMTALLY_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  MEMTALLY_CUPTI_FUNCTIONS(MEMTALLY_DECLARE)
#undef MEMTALLY_DECLARE
};

extern CuptiFunctions cupti;

enum class Trial : uint8_t { started, failed, unsuitable };

/// Fills `cupti` from each copy of the library in turn and calls `start`, for as long as that finds the copy
/// unsuitable for the driver. Returns whether one started. If not, `problem` says why.
bool start_with_cupti(Trial (*start)(std::span<char> problem), std::span<char> problem);

}  // namespace memtally::probe::cuda
