#include "collect/rss/address_owners.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "collect/launch/executable.hpp"
#include "wire/job.hpp"

namespace memtally::collect {
namespace {

using capture::RssPart;

bool is_private_anonymous(const Mapping& mapping) {
  return !mapping.is_shared &&
         (mapping.name.empty() || mapping.name == "[heap]" || mapping.name.starts_with("[anon:"));
}

bool is_profilers_file(std::string_view name) {
  return name.ends_with(kProbeFileName) || name.find(wire::kRingName) != std::string_view::npos ||
         (name.ends_with(wire::kJobPageName) && name.find("/memtally-") != std::string_view::npos);
}

bool is_shared_memory(const Mapping& mapping) {
  const auto has_prefix = [&](std::string_view prefix) { return mapping.name.starts_with(prefix); };
  constexpr std::array kPrefixes{"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"};
  return mapping.is_shared && (!mapping.is_file() || std::ranges::any_of(kPrefixes, has_prefix));
}

uint64_t remembered_loaded_bytes(const std::string& root, const Mapping& mapping) {
  thread_local absl::flat_hash_map<std::pair<uint64_t, std::string>, uint64_t> sizes;
  const auto [entry, added] = sizes.try_emplace({mapping.inode, mapping.name});
  if (added) entry->second = loaded_bytes(path_from_outside(root, mapping.name));
  return entry->second;
}

class Owners {
 public:
  Owners(const std::vector<Mapping>& mappings, const KnownMemory& known)
      : mappings_(mappings), known_(known) {}

  std::vector<OwnedRange> find() {
    name_mappings();
    overlay(static_data(), {RssPart::untracked});
    overlay(unwind_tables(), {RssPart::code});
    overlay(thread_arenas(), {RssPart::untracked});
    overlay(heap_areas(), {RssPart::untracked});
    std::vector<OwnedRange> inherited;
    for (const AddressRange& range : known_.inherited) inherited.push_back({range, RssPart::inherited});
    overlay(inherited, {RssPart::untracked, RssPart::heap_free});
    overlay(thread_stacks(), {RssPart::untracked, RssPart::inherited});
    overlay(hooked_mappings(), {RssPart::untracked, RssPart::heap_free, RssPart::inherited, RssPart::stacks});
    return std::move(ranges_);
  }

 private:
  void name_mappings() {
    for (const Mapping& mapping : mappings_) {
      if (mapping.is_executable && mapping.is_file()) code_files_.insert(mapping.name);
    }
    for (const Mapping& mapping : mappings_) {
      ranges_.push_back(
          {{mapping.begin, mapping.end}, part_by_name(mapping), mapping.is_file() ? &mapping.name : nullptr});
    }
  }

  RssPart part_by_name(const Mapping& mapping) const {
    if (is_profilers_file(mapping.name)) return RssPart::profiler;
    if (is_shared_memory(mapping)) return RssPart::shared;
    if (mapping.is_file()) return code_files_.contains(mapping.name) ? RssPart::code : RssPart::mapped_files;
    if (mapping.name == "[heap]") return RssPart::heap_free;
    if (mapping.name == "[stack]") return RssPart::stacks;
    return is_private_anonymous(mapping) ? RssPart::untracked : RssPart::code;
  }

  /// A module's zeroed data is anonymous memory after its file.
  std::vector<OwnedRange> static_data() const {
    std::vector<OwnedRange> layer;
    std::string_view last;
    for (const Mapping& mapping : mappings_) {
      if (mapping.offset != 0 || mapping.name == last || !code_files_.contains(mapping.name)) continue;
      last = mapping.name;
      const uint64_t end = mapping.begin + remembered_loaded_bytes(known_.stacks.root(), mapping);
      layer.push_back({{mapping.begin, end}, part_by_name(mapping), &mapping.name});
    }
    return layer;
  }

  /// Unwind tables count as the profiler's memory. The probe reads those of every module in a stack, while
  /// the program itself reads them only if it throws an exception.
  std::vector<OwnedRange> unwind_tables() const {
    std::vector<OwnedRange> layer;
    for (const AddressRange& table : known_.stacks.unwind_tables())
      layer.push_back({{page_ceiling(table.begin), page_floor(table.end)}, RssPart::profiler});
    return layer;
  }

  // glibc maps its arenas and its large blocks without passing the mmap hook.

  std::vector<OwnedRange> thread_arenas() const {
    constexpr uint64_t kArena = HeapTracker::kArenaBytes;
    static const std::string kThreadArenas(capture::kThreadArenas);
    std::vector<OwnedRange> layer;
    for (size_t i = 0; i < mappings_.size(); ++i) {
      const Mapping& mapping = mappings_[i];
      if (!is_private_anonymous(mapping) || !mapping.is_accessible) continue;
      // What an arena has not used yet is reserved right after it.
      const bool has_reserve = i + 1 < mappings_.size() && !mappings_[i + 1].is_accessible &&
                               mappings_[i + 1].begin == mapping.end;
      for (uint64_t arena = mapping.begin; arena % kArena == 0 && arena < mapping.end; arena += kArena) {
        const uint64_t end = std::min(arena + kArena, mapping.end);
        const bool has_shape =
            end == arena + kArena || (has_reserve && mappings_[i + 1].end >= arena + kArena);
        const bool is_likely = known_.heap.is_sampled() && has_reserve && end == mapping.end;
        if (!has_shape || !(known_.heap.has_seen_blocks_in_arena(arena) || is_likely)) break;
        layer.push_back(
            {{arena, end}, RssPart::heap_free, known_.heap.thread_count() > 2 ? &kThreadArenas : nullptr});
      }
    }
    return layer;
  }

  std::vector<OwnedRange> heap_areas() const {
    std::vector<OwnedRange> layer;
    known_.heap.for_each_chunk([&](const Chunk& chunk) {
      if (chunk.live_bytes() > 0)
        layer.push_back({{chunk.base(), chunk.base() + Chunk::kBytes}, RssPart::heap_free});
    });
    known_.heap.for_each_loose_block([&](const Block& block) {
      constexpr uint64_t kHeaderBytes = 16;
      layer.push_back({{page_floor(block.address - kHeaderBytes), page_ceiling(block.address + block.bytes)},
                       RssPart::heap_free});
    });
    return layer;
  }

  std::vector<OwnedRange> thread_stacks() const {
    std::vector<OwnedRange> layer;
    for (const auto& stack : find_thread_stacks(mappings_, known_.threads))
      layer.push_back({stack.first, RssPart::stacks});
    return layer;
  }

  std::vector<OwnedRange> hooked_mappings() const {
    std::vector<OwnedRange> layer;
    known_.mappings.for_each([&](const MappingTracker::Range& range) {
      const AddressRange pages{range.begin, page_ceiling(range.end)};
      if (range.kind == wire::MappingKind::anonymous) layer.push_back({pages, RssPart::anonymous_maps});
      if (range.kind == wire::MappingKind::allocator) layer.push_back({pages, RssPart::heap_free});
      if (range.kind == wire::MappingKind::profiler) layer.push_back({pages, RssPart::profiler});
      if (range.kind != wire::MappingKind::inner_arena) return;
      const std::string* reporter = known_.arenas.reporter_of(range.row);
      layer.push_back({pages, reporter ? RssPart::heap_free : RssPart::anonymous_maps, reporter});
    });
    return layer;
  }

  /// Gives the layer's owners to those of its addresses that now have one of the parts in `over`.
  void overlay(std::vector<OwnedRange> layer, std::initializer_list<RssPart> over) {
    std::ranges::sort(layer, {}, &OwnedRange::begin);
    std::vector<OwnedRange> result;
    const auto append = [&](uint64_t begin, uint64_t end, const OwnedRange& owner) {
      if (begin >= end) return;
      const bool continues = !result.empty() && result.back().end == begin &&
                             result.back().part == owner.part && result.back().file == owner.file;
      if (!continues) result.push_back({{begin, end}, owner.part, owner.file});
      result.back().end = end;
    };
    auto top = layer.begin();
    for (const OwnedRange& range : ranges_) {
      uint64_t at = range.begin;
      for (; std::ranges::count(over, range.part) && top != layer.end() && top->begin < range.end; ++top) {
        const uint64_t begin = std::max(at, top->begin);
        const uint64_t end = std::min(range.end, top->end);
        if (begin >= end) continue;
        append(at, begin, range);
        append(begin, end, *top);
        at = end;
        if (top->end >= range.end) break;
      }
      append(at, range.end, range);
    }
    ranges_ = std::move(result);
  }

  const std::vector<Mapping>& mappings_;
  const KnownMemory& known_;
  absl::flat_hash_set<std::string> code_files_;
  std::vector<OwnedRange> ranges_;
};

}  // namespace

std::vector<OwnedRange> find_owners(const std::vector<Mapping>& mappings, const KnownMemory& known) {
  return Owners(mappings, known).find();
}

// Stacks stay resident after their thread has ended, until libc unmaps them unseen. So each is recognised by
// its shape: a guard below it, or the thread's descriptor at the very top.
std::vector<std::pair<AddressRange, base::StackId>> find_thread_stacks(const std::vector<Mapping>& mappings,
                                                                       const ThreadCreators& threads) {
  constexpr uint64_t kDescriptorBytes = 4096;
  std::vector<std::pair<AddressRange, base::StackId>> stacks;
  for (const auto& [top, creator] : threads) {
    const auto mapping = std::ranges::upper_bound(mappings, top, {}, &Mapping::end);
    if (mapping == mappings.end() || mapping->begin > top) continue;
    const uint64_t end = page_ceiling(top + kDescriptorBytes / 2);
    const bool has_guard =
        mapping != mappings.begin() && !mapping[-1].is_accessible && mapping[-1].end == mapping->begin;
    if (has_guard || mapping->end <= end) stacks.push_back({{mapping->begin, end}, creator});
  }
  return stacks;
}

std::vector<AddressRange> inherited_ranges(const std::vector<Mapping>& mappings, uint64_t program_break) {
  std::vector<AddressRange> ranges;
  for (const Mapping& mapping : mappings) {
    if (!is_private_anonymous(mapping) || !mapping.is_accessible) continue;
    ranges.push_back(
        {mapping.begin, mapping.name == "[heap]" ? std::min(mapping.end, program_break) : mapping.end});
  }
  return ranges;
}

}  // namespace memtally::collect
