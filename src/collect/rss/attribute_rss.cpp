#include "collect/rss/attribute_rss.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace memtally::collect {
namespace {

using capture::RssPart;

class RssAttribution {
 public:
  RssAttribution(const Residency& residency, const KnownMemory& known)
      : residency_(residency), known_(known), owners_(find_owners(residency.mappings(), known)) {
    result_.coarse = residency.method() == Residency::Method::coarse;
    // Each stack starts out fully resident. Only the blocks that are not need a visit.
    slots_.resize(known.stats.size());
    // Mappings of files add a few more.
    stacks_.reserve(known.stats.most_live_rows() + 1024);
    known.stats.for_each_live_row([&](Row row) { stack_at(row); });
  }

  capture::PeakRssSnapshot run() {
    add_ranges();
    known_.heap.for_each_chunk([&](const Chunk& chunk) { add_chunk(chunk); });
    known_.heap.for_each_loose_block([&](const Block& block) { add_block(block); });
    known_.mappings.for_each([&](const MappingTracker::Range& range) { add_mapping(range); });
    known_.objects.for_each([&](uint64_t address, const auto& sample) { add_object(address, sample); });

    // Estimates from samples can exceed what was measured.
    capture::RssSnapshot& snapshot = result_.snapshot;
    for (size_t part = 0; part < snapshot.parts.size(); ++part) {
      const uint64_t live = std::min(live_in_.parts[part], snapshot.parts[part]);
      snapshot.parts[part] -= live;
      snapshot[RssPart::heap_live] += live;
    }
    for (const auto& [name, share] : shares_) {
      if (share.resident_bytes > share.live_bytes)
        result_.kept.emplace_back(name, share.resident_bytes - share.live_bytes);
    }
    std::erase_if(stacks_, [](const capture::ResidentStack& stack) { return stack.requested_bytes == 0; });
    result_.stacks = std::move(stacks_);
    return std::move(result_);
  }

 private:
  /// Most stacks hold nothing, as nine in ten do after `import torch`, and get no entry.
  capture::ResidentStack& stack_at(Row row) {
    uint32_t& slot = slots_[index_of(row)];
    if (slot == 0) {
      const uint64_t live = known_.stats.live_bytes(row);
      stacks_.push_back({known_.stats.stack_of(row), live, live});
      slot = stacks_.size();
    }
    return stacks_[slot - 1];
  }

  void add_ranges() {
    absl::btree_map<std::pair<std::string_view, RssPart>, capture::ResidentFile> files;
    for (const OwnedRange& range : owners_) {
      const uint64_t resident = residency_.resident_bytes(range.begin, range.end);
      result_.snapshot[range.part] += resident;
      if (range.file && range.part == RssPart::heap_free) shares_[*range.file].resident_bytes += resident;
      if (!range.file || range.part == RssPart::profiler || range.part == RssPart::heap_free) continue;
      capture::ResidentFile& file = files[{*range.file, range.part}];
      file.mapped_bytes += range.end - range.begin;
      file.resident_bytes += resident;
    }
    // What was written to a private mapping is no longer the file's.
    for (const Mapping& mapping : residency_.mappings()) {
      const OwnedRange* owner = mapping.copied_bytes ? owner_at(mapping.begin) : nullptr;
      if (!owner || owner->part != RssPart::mapped_files || !owner->file) continue;
      uint64_t& resident = files[{*owner->file, owner->part}].resident_bytes;
      const uint64_t copied = std::min(resident, mapping.copied_bytes);
      resident -= copied;
      result_.snapshot[RssPart::mapped_files] -= copied;
      result_.snapshot[RssPart::anonymous_maps] += copied;
    }
    for (const auto& [key, file] : files) {
      result_.files.push_back({std::string(key.first), key.second, file.mapped_bytes, file.resident_bytes});
    }
  }

  const OwnedRange* owner_at(uint64_t address) const {
    const auto range = std::ranges::upper_bound(owners_, address, {}, &OwnedRange::end);
    return range != owners_.end() && range->begin <= address ? &*range : nullptr;
  }

  void add_chunk(const Chunk& chunk) {
    if (chunk.live_bytes() == 0) return;
    const uint64_t end = chunk.base() + Chunk::kBytes + Chunk::kSmallBelow;
    const OwnedRange* owner = owner_at(chunk.base());
    if (!owner || end > owner->end || known_.heap.is_sampled())
      return chunk.for_each([&](const Block& block) { add_block(block); });
    if (is_resident(chunk.base(), end)) return add_live(*owner, chunk.live_bytes());
    uint64_t live = 0;
    // Most blocks lie within one page, and many share it.
    constexpr uint64_t kPieceBytes = 4096;
    std::array<std::optional<bool>, Chunk::kBytes / kPieceBytes> pieces{};
    chunk.for_each([&](const Block& block) {
      const uint64_t begin = block.address - block.address % kPieceBytes;
      std::optional<bool>& is_whole = pieces[(begin - chunk.base()) / kPieceBytes];
      if (!is_whole) is_whole = is_resident(begin, begin + kPieceBytes);
      if (!*is_whole || block.address + block.bytes > begin + kPieceBytes) return add_block(block);
      live += block.bytes;
    });
    add_live(*owner, live);
  }

  void add_live(const OwnedRange& owner, uint64_t bytes) {
    live_in_[owner.part] += bytes;
    if (owner.file && owner.part == RssPart::heap_free) shares_[*owner.file].live_bytes += bytes;
  }

  bool is_resident(uint64_t begin, uint64_t end) const {
    return residency_.resident_bytes(begin, end) == end - begin;
  }

  void add_block(const Block& block) {
    const OwnedRange* owner = owner_at(block.address);
    const uint64_t counted = known_.heap.amount_of(block.bytes).bytes;
    uint64_t resident = owner ? residency_.resident_bytes(block.address, block.address + block.bytes) : 0;
    if (counted != block.bytes) {
      resident = static_cast<uint64_t>(static_cast<double>(resident) / static_cast<double>(block.bytes) *
                                       static_cast<double>(counted));
    }
    if (owner) add_live(*owner, resident);
    if (resident != counted) stack_at(block.row).resident_bytes -= counted - resident;
  }

  /// pymalloc's arenas are anonymous mappings, whatever they hold. mimalloc's are a heap like malloc's.
  void add_object(uint64_t address, const PythonObjects::Sample& sample) {
    const OwnedRange* owner = owner_at(address);
    if (!owner || owner->part != RssPart::heap_free) return;
    const auto [bytes, blocks] = sample.amount;
    const uint64_t resident = blocks == 1 ? residency_.resident_bytes(address, address + bytes) : bytes;
    add_live(*owner, resident);
    stack_at(sample.row).resident_bytes -= bytes - resident;
  }

  void add_mapping(const MappingTracker::Range& range) {
    const bool is_pymalloc =
        range.kind == wire::MappingKind::inner_arena && known_.arenas.is_pymalloc(range.row);
    if (range.kind > wire::MappingKind::file && !is_pymalloc) return;
    const uint64_t resident = residency_.resident_bytes(range.begin, range.end);
    capture::ResidentStack& stack = stack_at(range.row);
    if (range.is_counted() || is_pymalloc) {
      stack.resident_bytes -= std::min(stack.resident_bytes, range.bytes() - resident);
    } else {
      stack.requested_bytes += range.is_accessible ? range.bytes() : resident;
      stack.resident_bytes += resident;
    }
  }

  const Residency& residency_;
  const KnownMemory& known_;
  std::vector<OwnedRange> owners_;
  std::vector<capture::ResidentStack> stacks_;
  std::vector<uint32_t> slots_;   ///< By row: the index in `stacks_` plus one.
  capture::RssSnapshot live_in_;  ///< The live blocks' resident bytes, by the part that they lie in.
  struct Share {
    uint64_t resident_bytes = 0;
    uint64_t live_bytes = 0;
  };
  absl::btree_map<std::string_view, Share> shares_;  ///< Of heap_free, by name.
  capture::PeakRssSnapshot result_;
};

}  // namespace

capture::PeakRssSnapshot attribute_rss(const Residency& residency, const KnownMemory& known) {
  return RssAttribution(residency, known).run();
}

}  // namespace memtally::collect
