// Gives CUPTI up to a program that wants it for itself, as torch.profiler does.
//
// CUPTI has one subscriber and one pair of buffer callbacks. Left alone, the program would be refused the
// first, and would replace the second and be handed buffers that it never gave out.
#include "probe/adapters/cuda/injection.hpp"
#include "probe/runtime/adapter.hpp"

namespace memtally::probe::cuda {
namespace {

/// `kFunction` gives each function its own `original`.
template <int kFunction, Holding kKept, class... Parameters>
struct Takeover {
  static inline CUptiResult (*original)(Parameters...) = nullptr;

  static CUptiResult replacement(Parameters... arguments) {
    hand_over(kKept);
    return original(arguments...);
  }
  static constexpr imports::Hook hook(const char* symbol) {
    return imports::Hook::of<original, replacement>(symbol);
  }
};

// Every parameter is a pointer. Older headers lack some of these functions.
constexpr imports::Hook kTakeovers[] = {
    Takeover<0, Holding::nothing, void*, void*, void*>::hook("cuptiSubscribe"),
    Takeover<1, Holding::nothing, void*, void*, void*, void*>::hook("cuptiSubscribe_v2"),
    Takeover<2, Holding::callbacks, void*, void*>::hook("cuptiActivityRegisterCallbacks"),
    // torch.profiler does this first, and it needs every kind of record to be off.
    Takeover<3, Holding::callbacks, void*>::hook("cuptiActivityRegisterTimestampCallback"),
};

constinit imports::Interception takeovers(kTakeovers);
MEMTALLY_ADAPTER kAdapter = Adapter::of<takeovers>();

}  // namespace

}  // namespace memtally::probe::cuda
