// The CUDA injection: what its parts share.
//
// Callbacks give stacks, allocations and host time. Activity records give kernels, copies and device time.
// The collector joins the two by correlation id. All of it has been tested against a simulated driver only.
#pragma once

#include <cstdint>

#include "probe/adapters/cuda/cupti_library.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/device_events.hpp"

namespace memtally::probe::cuda {

constexpr wire::DeviceApi kApi = wire::DeviceApi::cuda;

/// How much of CUPTI is ours. It only ever shrinks.
enum class Holding : uint8_t { nothing, callbacks, callbacks_and_records };

/// Collects our records, and leaves all but `kept` to the program. It can come before the injection starts.
/// `deed` is what the program did, such as "shut CUPTI down".
void hand_over(Holding kept, const char* deed);
/// CUPTI has shut itself down. It makes no CUPTI call.
void on_fatal_error(CUptiResult error, const char* message);

/// False in a forked child, where a CUPTI call can hang, and while we hold nothing.
bool is_active();
/// Whether this is the process that started the injection, and not a forked child.
bool is_injected_process();
bool holds_records();
/// Whether the program has begun to use CUPTI itself.
bool has_handed_over();
/// False if the user asked for memory alone.
bool records_work();
/// Whether our exit handler has run.
bool is_exiting();

/// For an end that runs no exit handlers. It is safe in a signal handler.
void flush_before_end();

void CUPTIAPI on_callback(void* unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);
CUptiResult enable_callbacks(CUpti_SubscriberHandle subscriber);

CUptiResult enable_activity();
void disable_activity();
/// Has CUPTI deliver its records. Never call it from a buffer or resource callback. Unless it is forced,
/// CUPTI keeps back every buffer that has an unfinished record.
void flush_activity(uint32_t flag);
/// The same, if the records are still ours and the last flush is still to come.
void flush_before_reset(uint32_t flag);

}  // namespace memtally::probe::cuda
