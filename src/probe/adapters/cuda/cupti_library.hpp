// Finds libcupti when a program starts CUDA. It is never linked: it must suit that program's driver.
#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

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

/// Fills `cupti`, or writes why it cannot to `problem`.
bool load_cupti(std::span<char> problem);

}  // namespace memtally::probe::cuda
