#include "probe/hooks/heap/sampler.hpp"

#include <bit>
#include <numbers>

#include "probe/runtime/emit.hpp"
#include "wire/sampling.hpp"

namespace memtally::probe {
namespace {

/// ln(x) to nine digits, since the probe may not bring libm along: ln(m) = 2 atanh((m - 1) / (m + 1)).
double natural_log(uint64_t x) {
  const int exponent = std::bit_width(x) - 1;
  const double mantissa = static_cast<double>(x) / static_cast<double>(uint64_t{1} << exponent);
  const double z = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  for (int k = 17; k > 0; k -= 2) sum = sum * z * z + 1.0 / k;
  return exponent * std::numbers::ln2 + 2 * z * sum;
}

/// The whole bytes before the next point: exponentially distributed.
size_t draw_distance() {
  local.random += 0x9e3779b97f4a7c15;
  const uint64_t bits = unwind::extend_hash(unwind::extend_hash(local.random, local.random >> 29), 0);
  const double log_uniform = natural_log(bits >> 11 | 1) - 53 * std::numbers::ln2;
  return static_cast<size_t>(std::max(0.0, -log_uniform) * static_cast<double>(connection.sample_bytes));
}

}  // namespace

bool sample_block(size_t bytes) {
  const uint64_t interval = connection.sample_bytes;
  if (wire::is_always_recorded(bytes, interval)) return true;
  size_t distance = local.bytes_to_sample();
  if (local.random == 0) {
    local.random = unwind::extend_hash(wire::kernel_monotonic_ns(), reinterpret_cast<uintptr_t>(&local));
    distance = draw_distance();
  }
  const bool is_sampled = bytes >= distance;
  distance = is_sampled ? draw_distance() : distance - bytes - 1;
  // The fast path may skip no more than this, so that every large block comes here.
  local.skip_bytes = std::min<size_t>(distance, wire::always_recorded_from(interval));
  local.more_skip_bytes = distance - local.skip_bytes;
  return is_sampled;
}

}  // namespace memtally::probe
