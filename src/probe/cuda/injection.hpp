// The CUDA injection: what its parts share.
//
// Callbacks give stacks, allocations and host time. Activity records give kernels, copies and device time.
// The collector joins the two by correlation id. All of it has been tested against a simulated driver only.
#pragma once

#include <cstdint>

#include "probe/cuda/cupti_library.hpp"
#include "probe/emit.hpp"
#include "wire/device_events.hpp"

namespace memtally::probe::cuda {

constexpr wire::DeviceApi kApi = wire::DeviceApi::cuda;

/// False in a forked child, where a CUPTI call can hang, and if the start failed.
bool is_active();
/// Whether our exit handler has run.
bool is_exiting();

/// Returns `ordinal`, having noted that the device needs a name.
uint64_t seen_device(uint32_t ordinal);

void CUPTIAPI on_callback(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
CUptiResult enable_callbacks(CUpti_SubscriberHandle subscriber);

CUptiResult enable_activity();
/// Has CUPTI deliver its records. Never call it from a buffer or resource callback.
void flush_activity(uint32_t flag);

}  // namespace memtally::probe::cuda
