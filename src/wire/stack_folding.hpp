// What the probe and the collector agree on about stacks that are too light to store.
//
// The probe adds up what each stack asks for. It interns a new stack as light, and interns it again as heavy
// once that sum reaches a threshold, so a large block is never on a light stack. The collector stores heavy
// stacks whole. It does the same for light ones until its budget is used up, and then folds them into their
// callers: see collect/stacks/stack_budget.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace memtally::wire {

enum class StackWeight : uint8_t {
  heavy,
  light,
  import,  ///< It stands for all small requests that are made while one Python library is being imported.
};

/// The first threshold. RingHeader::heavy_stack_shift doubles it. A stack that has asked for less is under a
/// hundredth of the peak of any process with more than 2 MiB, so no report would show it.
constexpr uint64_t kHeavyStackBytes = 16 << 10;

/// The probe's cache of the Python frames that it has interned. A newer one pushes an older one out.
constexpr size_t kPythonCacheSlots = 1 << 14;
constexpr size_t python_cache_slot(uint64_t key) {
  return (key * 0x9e3779b97f4a7c15 >> 32) % kPythonCacheSlots;
}

/// Where a Python file comes from. The analysis tells installed files by the same folders.
enum class PythonOrigin : uint8_t { user, generated, library, import_machinery };

constexpr PythonOrigin python_origin(std::string_view file) {
  if (file.starts_with("<frozen importlib")) return PythonOrigin::import_machinery;
  if (file.starts_with("<frozen ")) return PythonOrigin::library;
  for (const std::string_view typed : {"<stdin>", "<python-input-", "<ipython-input-"}) {
    if (file.starts_with(typed)) return PythonOrigin::user;
  }
  if (file.starts_with('<') || file.find("/torchinductor_") != std::string_view::npos)
    return PythonOrigin::generated;
  for (const std::string_view folder :
       {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib/python3/", "/lib64/python3."}) {
    if (file.find(folder) != std::string_view::npos) return PythonOrigin::library;
  }
  return PythonOrigin::user;
}

}  // namespace memtally::wire
