#include "unwind/code.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "unwind/readable.hpp"

namespace memtally::unwind {
namespace {

struct StackStart {
  std::atomic<uintptr_t> function;
  std::atomic<size_t> bytes;
};
constinit std::array<StackStart, 4> stack_starts{};
constinit std::atomic<size_t> stack_start_count;

bool starts_stack(uintptr_t address) {
  return std::ranges::any_of(stack_starts, [&](const StackStart& start) {
    return address - start.function.load() < start.bytes.load();
  });
}

/// Whether the instruction that ends at this address can be a call.
bool follows_call(uintptr_t address) {
  if (!is_readable(address - kWord, address)) return false;
  const uint64_t before = load_word(address - kWord);
#ifdef __aarch64__
  const auto instruction = static_cast<uint32_t>(before >> 32);
  const bool is_direct = instruction >> 26 == 0b100101;
  const bool is_indirect = (instruction & 0xfeff0000) == 0xd63f0000;
  return address % 4 == 0 && (is_direct || is_indirect);
#else
  const auto byte_back = [&](int count) { return before >> 8 * (kWord - count) & 0xff; };
  // An indirect call is FF /2, followed by up to five bytes of operand.
  const auto is_indirect = [&](int length) {
    return byte_back(length) == 0xff && (byte_back(length - 1) >> 3 & 7) == 2;
  };
  return byte_back(5) == 0xe8 || std::ranges::any_of(std::array{2, 3, 4, 6, 7}, is_indirect);
#endif
}

bool is_signal_return([[maybe_unused]] uintptr_t address) {
#ifdef __aarch64__
  constexpr uint64_t kInstructions = 0xd4000001'd2801168;  // mov x8, #__NR_rt_sigreturn; svc #0
  return address % 4 == 0 && is_readable(address, address + kWord) && load_word(address) == kInstructions;
#else
  return false;
#endif
}

}  // namespace

Code find_code(uintptr_t return_address) {
  if (is_signal_return(return_address)) return {Code::Kind::signal_return};
  const uintptr_t call = return_address - 1;
  const std::optional<Module> module = find_module(call);
  const auto* segment = module ? module->segment_at(call) : nullptr;
  if (!segment || !(segment->p_flags & PF_X))
    return {follows_call(return_address) ? Code::Kind::generated : Code::Kind::none};
  const std::optional<Row> row = starts_stack(call) ? std::nullopt : find_row(*module, call);
  return row ? Code{Code::Kind::described, *module, *row} : Code{Code::Kind::outermost, *module};
}

void mark_stack_start(uintptr_t function, size_t bytes) {
  StackStart& start = stack_starts[stack_start_count.fetch_add(1) % stack_starts.size()];
  start.bytes.store(0);
  start.function.store(function);
  start.bytes.store(bytes);
}

}  // namespace memtally::unwind
