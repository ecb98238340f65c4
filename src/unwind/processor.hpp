// What the unwinder needs to know of the processor. On any but x86-64 and AArch64, libgcc does the walking.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace memtally::unwind {

constexpr int32_t kWord = 8;

// Registers go by their DWARF numbers.
#if defined(__x86_64__)
#define MEMTALLY_OWN_UNWINDER
constexpr uint8_t kFramePointer = 6, kStackPointer = 7;
constexpr size_t kRegisterCount = 17;
#elif defined(__aarch64__)
#define MEMTALLY_OWN_UNWINDER
constexpr uint8_t kFramePointer = 29, kStackPointer = 31;
constexpr size_t kRegisterCount = 32;
#else
constexpr size_t kRegisterCount = 1;
#endif

using AllRegisters = std::array<uintptr_t, kRegisterCount>;

/// How to step over one frame, in four bytes. Distances are in words, and the CFA is the caller's sp.
struct Rule {
  enum Kind : uint32_t {
    unknown,
    from_sp,    ///< CFA = sp + cfa_words
    from_fp,    ///< CFA = fp + cfa_words
    realigned,  ///< CFA = *(fp - cfa_words), and the caller's fp is *fp. x86-64 only.
    signal,     ///< sp points at a ucontext_t. x86-64 only.
    outermost,
    general,   ///< Anything else: only the general walk can step over it.
    not_code,  ///< No call returns here, so this is no frame at all.
  };
  uint32_t kind : 4;

#ifdef __aarch64__
  /// The return address may lie anywhere in the frame. If fp is saved, it lies a few words below that.
  uint32_t fp_below_return : 2;
  uint32_t return_slot : 13;
  uint32_t cfa_words : 13;
  using Distance = uint16_t;
  Distance return_words() const { return return_slot; }
  Distance fp_words() const { return fp_below_return ? return_slot + fp_below_return : 0; }
#else
  uint32_t fp_slot : 8;
  uint32_t cfa_words : 20;
  using Distance = uint8_t;
  /// How far below the CFA the return address lies.
  static Distance return_words() { return 1; }
  /// How far below the CFA the caller's fp was saved; 0 if it is still in its register.
  Distance fp_words() const { return fp_slot; }
#endif
};

/// A word of the stack. The slots of other functions' frames are out of bounds to a sanitizer, which does not
/// see into assembly.
[[gnu::always_inline]] inline uintptr_t load_word(uintptr_t address, size_t index = 0) {
  const uintptr_t& word = reinterpret_cast<const uintptr_t*>(address)[index];
  uintptr_t value = 0;
#if defined(__x86_64__)
  asm volatile("movq %1, %0" : "=r"(value) : "m"(word));
#elif defined(__aarch64__)
  asm volatile("ldr %0, %1" : "=r"(value) : "m"(word));
#else
  value = word;
#endif
  return value;
}

/// A saved return address as a plain one. Arm's pointer authentication keeps a signature in its high bits.
[[gnu::always_inline]] inline uintptr_t plain_address(uintptr_t saved) {
#ifdef __aarch64__
  register uintptr_t link asm("x30") = saved;
  asm("hint #7" : "+r"(link));  // xpaclri, which older processors pass over.
  return link;
#else
  return saved;
#endif
}

/// Stores the registers that a call preserves, and returns an address within the calling function at which
/// they hold.
[[gnu::always_inline]] inline uintptr_t read_registers([[maybe_unused]] AllRegisters& registers) {
  uintptr_t here = 0;
#if defined(__x86_64__)
  asm volatile(
      "movq %%rbx, 3*8(%1); movq %%rbp, 6*8(%1); movq %%rsp, 7*8(%1); movq %%r12, 12*8(%1);"
      "movq %%r13, 13*8(%1); movq %%r14, 14*8(%1); movq %%r15, 15*8(%1); leaq (%%rip), %0"
      : "=a"(here)
      : "D"(registers.data())
      : "memory");
#elif defined(__aarch64__)
  asm volatile(
      "stp x19, x20, [%1, #19*8]; stp x21, x22, [%1, #21*8]; stp x23, x24, [%1, #23*8];"
      "stp x25, x26, [%1, #25*8]; stp x27, x28, [%1, #27*8]; stp x29, x30, [%1, #29*8];"
      "mov x9, sp; str x9, [%1, #31*8]; adr %0, ."
      : "=r"(here)
      : "r"(registers.data())
      : "x9", "memory");
#endif
  return here;
}

}  // namespace memtally::unwind
