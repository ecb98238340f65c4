#include "probe/adapters/cuda/handover.hpp"

#include "probe/adapters/cuda/injection.hpp"
#include "probe/runtime/imports/interception.hpp"

namespace memtally::probe::cuda {
namespace {

/// `kFunction` gives each function its own `original`.
template <int kFunction, Holding kKept, class... Parameters>
struct Claim {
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
constexpr imports::Hook kClaims[] = {
    Claim<0, Holding::nothing, void*, void*, void*>::hook("cuptiSubscribe"),
    Claim<1, Holding::nothing, void*, void*, void*, void*>::hook("cuptiSubscribe_v2"),
    Claim<2, Holding::callbacks, void*, void*>::hook("cuptiActivityRegisterCallbacks"),
    // torch.profiler does this first, and it needs every kind of record to be off.
    Claim<3, Holding::callbacks, void*>::hook("cuptiActivityRegisterTimestampCallback"),
};

constinit imports::Interception claims(kClaims);

}  // namespace

void consider(const imports::LoadedModule& module) { claims.consider(module); }

void apply(const imports::LoadedModule& module) { claims.apply(module); }

}  // namespace memtally::probe::cuda
