// CUPTI has one subscriber and one pair of buffer callbacks. Left alone, the program would be refused the
// first, and would replace the second and be handed buffers that it never gave out.
//
// PyTorch links against libcupti, but XLA, Triton and ctypes find its functions with dlsym. So the library's
// own symbol table is pointed at the hooks, as well as the imports that are already bound.
#include "probe/adapters/cuda/handover.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "probe/adapters/cuda/injection.hpp"
#include "probe/runtime/adapter.hpp"

namespace memtally::probe::cuda {
namespace {

struct Takeover {
  const char* symbol;
  Holding kept;
  const char* deed;
};
constexpr const char* kSubscribed = "subscribed to CUPTI itself, as torch.profiler and jax.profiler can";
constexpr const char* kTraced = "started its own CUPTI trace, as torch.profiler does";
constexpr std::array kTakeovers = {
    Takeover{"cuptiSubscribe", Holding::nothing, kSubscribed},
    Takeover{"cuptiSubscribe_v2", Holding::nothing, kSubscribed},
    Takeover{"cuptiFinalize", Holding::nothing, "shut CUPTI down"},
    Takeover{"cuptiActivityRegisterCallbacks", Holding::callbacks, kTraced},
    // torch.profiler does this first, and it needs every kind of record to be off.
    Takeover{"cuptiActivityRegisterTimestampCallback", Holding::callbacks, kTraced},
};

/// A wheel can bring a copy of the library beside the toolkit's, and all of them compete for the one driver.
constexpr size_t kMaxCuptiCopies = 4;
constexpr size_t kTakeoverSlots = kMaxCuptiCopies * kTakeovers.size();

/// None of the functions has more than four parameters, and each is a pointer.
using TakeoverFunction = CUptiResult(void*, void*, void*, void*);

/// By copy, and then in the order of kTakeovers.
constinit std::array<void*, kTakeoverSlots> real_takeovers{};

template <size_t kSlot>
CUptiResult take_over(void* a, void* b, void* c, void* d) {
  constexpr Takeover kTakeover = kTakeovers[kSlot % kTakeovers.size()];
  hand_over(kTakeover.kept, kTakeover.deed);
  return reinterpret_cast<TakeoverFunction*>(real_takeovers[kSlot])(a, b, c, d);
}

void* takeover_hook(size_t slot) {
  static constexpr auto kHooks = []<size_t... kSlots>(std::index_sequence<kSlots...>) {
    return std::array<TakeoverFunction*, kTakeoverSlots>{&take_over<kSlots>...};
  }
  (std::make_index_sequence<kTakeoverSlots>());
  return reinterpret_cast<void*>(kHooks[slot]);
}

/// Whether the copy whose slots begin at `first` is still loaded.
bool is_cupti_copy(size_t first) {
  return real_takeovers[first] &&
         imports::LoadedModule(real_takeovers[first]).find(kTakeovers[0].symbol) == takeover_hook(first);
}

void redirect_cupti(const imports::LoadedModule& module) {
  // In a copy that has been redirected before, the name leads out of the module.
  if (!module.contains(module.find(kTakeovers[0].symbol))) return;
  size_t slot = 0;
  while (slot < kTakeoverSlots && is_cupti_copy(slot)) slot += kTakeovers.size();
  if (slot == kTakeoverSlots) return;
  const SymbolTable::Editor editor(module.exports());
  for (const Takeover& takeover : kTakeovers) {
    real_takeovers[slot] = module.find(takeover.symbol);
    editor.redirect(takeover.symbol, id_of(takeover_hook(slot++)));
  }
}

/// For a module that was bound before libcupti was redirected. Lazy imports find the hooks by themselves.
void rebind_cupti_imports(const imports::LoadedModule& module) {
  if (!real_takeovers[0]) return;
  module.for_each_import([&](const imports::LoadedModule::Import& import) {
    if (!*import.slot || std::strncmp(import.symbol, "cupti", 5) != 0) return;
    for (size_t slot = 0; slot < kTakeoverSlots; ++slot) {
      if (*import.slot == real_takeovers[slot]) module.rebind(import.slot, takeover_hook(slot));
    }
  });
}

MEMTALLY_ADAPTER kCuptiAdapter{
    .consider = redirect_cupti, .apply = rebind_cupti_imports, .flush = flush_before_end};

}  // namespace

void* without_handover(void* function) {
  for (size_t slot = 0; slot < kTakeoverSlots; ++slot) {
    if (function == takeover_hook(slot)) return real_takeovers[slot];
  }
  return function;
}

}  // namespace memtally::probe::cuda
