#include "probe/hooks/heap/sampler.hpp"

#include <bit>
#include <utility>

#include "probe/runtime/emit.hpp"
#include "wire/sampling.hpp"

namespace memtally::probe {
namespace {

constexpr unsigned kFractionBits = 24;

/// log2(x) in fixed point. The probe uses no floating point, since that would set the program's exception
/// flags, or kill a program that traps them. Each squaring of the mantissa doubles its logarithm, and so
/// gives one bit.
uint64_t binary_log(uint64_t x) {
  uint64_t log = std::bit_width(x) - 1;
  uint64_t mantissa = x << (63 - log) >> 32;  // From 1 to 2, with 31 bits of fraction.
  for (unsigned bit = 0; bit < kFractionBits; ++bit) {
    mantissa = mantissa * mantissa >> 31;
    const uint64_t is_two = mantissa >> 32;
    log = log << 1 | is_two;
    mantissa >>= is_two;
  }
  return log;
}

}  // namespace

// That is -ln(u) intervals, for a uniform u from 0 to 1.
size_t draw_distance(uint64_t interval) {
  constexpr uint64_t kLn2 = 2'977'044'472;  // With 32 bits of fraction.
  if (local.random == 0)
    local.random = unwind::extend_hash(wire::kernel_monotonic_ns(), reinterpret_cast<uintptr_t>(&local));
  local.random += 0x9e3779b97f4a7c15;
  const uint64_t bits = unwind::extend_hash(unwind::extend_hash(local.random, local.random >> 29), 0);
  const uint64_t intervals = ((uint64_t{64} << kFractionBits) - binary_log(bits | 1)) * kLn2;
  return static_cast<size_t>(static_cast<__uint128_t>(intervals) * interval >> (kFractionBits + 32));
}

bool sample_block(size_t bytes) {
  const uint64_t interval = connection.sample_bytes;
  if (wire::is_always_recorded(bytes, interval)) return true;
  size_t distance = std::exchange(local.has_drawn, true) ? local.bytes_to_sample() : draw_distance(interval);
  const bool is_sampled = bytes >= distance;
  distance = is_sampled ? draw_distance(interval) : distance - bytes - 1;
  // The fast path may skip no more than this, so that every large block comes here.
  local.skip_bytes = std::min<size_t>(distance, wire::always_recorded_from(interval));
  local.more_skip_bytes = distance - local.skip_bytes;
  return is_sampled;
}

}  // namespace memtally::probe
