#include "collect/process/limits.hpp"

namespace memtally::collect {
namespace {

using Kind = capture::LimitMet::Kind;

std::optional<uint64_t> number_in(const std::string& path, std::string_view label = "") {
  return base::number_after(base::read_file(path).value_or(""), label);
}

capture::LimitMet with_largest_user(capture::LimitMet limit, const ProcFiles& files,
                                    const KnownMemory& known) {
  const bool is_count = limit.kind == Kind::mappings;
  absl::flat_hash_map<base::StackId, uint64_t> used;
  if (!is_count)
    known.stats.for_each_live_row(
        [&](Row row) { used[known.stats.stack_of(row)] = known.stats.live_bytes(row); });
  known.mappings.for_each([&](const MappingTracker::Range& range) {
    if (range.kind > wire::MappingKind::file && range.kind != wire::MappingKind::inner_arena) return;
    if (is_count || (limit.kind == Kind::address_space && !range.is_counted()))
      used[known.stats.stack_of(range.row)] += is_count ? 1 : range.bytes();
  });
  // A thread's stack has a guard, which is a mapping of its own.
  for (const auto& [range, creator] : find_thread_stacks(files.mappings(), known.threads))
    used[creator] += is_count ? 2 : range.end - range.begin;
  for (const auto& [stack, amount] : used) {
    if (amount > limit.used_by_stack) std::tie(limit.stack, limit.used_by_stack) = std::pair(stack, amount);
  }
  return limit;
}

}  // namespace

std::optional<capture::LimitMet> find_limit_met(const ProcFiles& files, uint64_t bytes,
                                                const KnownMemory& known) {
  const base::ProcStatus status(files.path("status")), system("/proc/meminfo");
  const auto overcommit = number_in("/proc/sys/vm/overcommit_memory");
  // An allocator asks the kernel for somewhat more than the program asked it for.
  bytes = std::min(bytes, kAddressLimit) + (1 << 20);
  const auto meets = [&](Kind kind, std::optional<uint64_t> allowed, uint64_t used, uint64_t asked) {
    return allowed && used + asked > *allowed ? std::optional(capture::LimitMet{kind, *allowed, used})
                                              : std::nullopt;
  };
  const auto soft_limit = [&](std::string_view label) { return number_in(files.path("limits"), label); };

  auto limit = meets(Kind::mappings, number_in("/proc/sys/vm/max_map_count"), files.mappings().size(), 2);
  if (!limit)
    limit = meets(Kind::address_space, soft_limit("Max address space"), status.bytes("VmSize:"), bytes);
  if (!limit) limit = meets(Kind::data, soft_limit("Max data size"), status.bytes("VmData:"), bytes);
  if (!limit && overcommit == 2U)
    limit = meets(Kind::overcommit, system.bytes("CommitLimit:"), system.bytes("Committed_AS:"), bytes);
  // By default, the kernel refuses only a single request that is larger than the whole machine.
  if (!limit && overcommit == 0U)
    return meets(Kind::overcommit, system.bytes("MemTotal:") + system.bytes("SwapTotal:"), 0, bytes);
  return limit ? std::optional(with_largest_user(*limit, files, known)) : std::nullopt;
}

}  // namespace memtally::collect
