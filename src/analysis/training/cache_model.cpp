#include "analysis/training/cache_model.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

uint64_t rounded_up(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

/// A request takes the smallest free block of its pool that is large enough, and free neighbours merge.
class CacheModel {
 public:
  explicit CacheModel(CacheSettings settings) : settings_(settings) {}

  /// Returns the block's address, or 0 if memory has run out.
  uint64_t allocate(uint64_t requested) {
    const uint64_t bytes = rounded_up(std::max<uint64_t>(requested, 1), kGranule);
    const bool is_small = bytes <= kMiB;
    Pool& pool = pools_[is_small ? 1 : 0];
    if (pool.lower_bound({bytes, 0}) == pool.end() && !add_segment(bytes, is_small)) return 0;
    const auto [found_bytes, address] = pool.extract(pool.lower_bound({bytes, 0})).value();
    Block& block = blocks_.at(address);
    block.is_free = false;
    if (found_bytes - bytes > (is_small || settings_.is_expandable ? 0 : kMiB)) {
      block.bytes = bytes;
      add_free(address + bytes, {found_bytes - bytes, block.segment, is_small});
    }
    if (settings_.is_expandable) reserved_bytes_ += own_page_bytes(address);
    peak_bytes_ = std::max(peak_bytes_, reserved_bytes_);
    return reserved_bytes_ <= settings_.limit_bytes ? address : 0;
  }

  void release(uint64_t address) {
    if (settings_.is_expandable) reserved_bytes_ -= own_page_bytes(address);
    Block merged = blocks_.extract(address).mapped();
    const auto absorb = [&](auto neighbour) {
      if (neighbour == blocks_.end() || !neighbour->second.is_free ||
          neighbour->second.segment != merged.segment)
        return;
      address = std::min(address, neighbour->first);
      merged.bytes += neighbour->second.bytes;
      remove_free(neighbour);
    };
    absorb(blocks_.upper_bound(address));
    if (const auto after = blocks_.upper_bound(address); after != blocks_.begin()) absorb(std::prev(after));
    add_free(address, merged);
  }

  uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  static constexpr uint64_t kGranule = 512, kSmallSegment = 2 * kMiB, kMediumSegment = 20 * kMiB;

  struct Block {
    uint64_t bytes = 0;
    uint64_t segment = 0;  ///< Its address.
    bool is_small = false;
    bool is_free = true;
  };
  using Blocks = std::map<uint64_t, Block>;
  /// The free blocks, by their size and address.
  using Pool = std::set<std::pair<uint64_t, uint64_t>>;

  void add_free(uint64_t address, Block block) {
    block.is_free = true;
    blocks_[address] = block;
    pools_[block.is_small ? 1 : 0].emplace(block.bytes, address);
  }

  void remove_free(Blocks::iterator block) {
    pools_[block->second.is_small ? 1 : 0].erase({block->second.bytes, block->first});
    blocks_.erase(block);
  }

  bool add_segment(uint64_t request, bool is_small) {
    // An expandable segment is only addresses, until its pages are needed.
    const uint64_t bytes = settings_.is_expandable ? uint64_t{1} << 50
                           : is_small              ? kSmallSegment
                           : request < 10 * kMiB   ? kMediumSegment
                                                   : rounded_up(request, kSmallSegment);
    if (bytes > lowest_address_ / 2) return false;
    if (!settings_.is_expandable) {
      if (reserved_bytes_ + bytes > settings_.limit_bytes) give_back_free_segments();
      reserved_bytes_ += bytes;
    }
    lowest_address_ -= bytes;
    segments_[lowest_address_] = bytes;
    add_free(lowest_address_, {bytes, lowest_address_, is_small});
    return true;
  }

  void give_back_free_segments() {
    std::erase_if(segments_, [&](const auto& segment) {
      const auto first = blocks_.find(segment.first);
      if (!first->second.is_free || first->second.bytes != segment.second) return false;
      reserved_bytes_ -= segment.second;
      remove_free(first);
      return true;
    });
  }

  /// Of the pages of an expandable segment that a live block touches, those that no other live block does.
  uint64_t own_page_bytes(uint64_t address) const {
    const auto self = blocks_.find(address);
    const uint64_t base = self->second.segment, page = self->second.is_small ? kSmallSegment : kMediumSegment;
    uint64_t first = (address - base) / page,
             end = rounded_up(address - base + self->second.bytes, page) / page;
    // Free neighbours have merged, so the nearest live block is one or two away.
    auto before = self, after = std::next(self);
    while (before->first != base && (--before)->second.is_free) continue;
    while (after != blocks_.end() && after->second.is_free) ++after;
    if (before != self && !before->second.is_free)
      first = std::max(first, rounded_up(before->first - base + before->second.bytes, page) / page);
    if (after != blocks_.end() && after->second.segment == base)
      end = std::min(end, (after->first - base) / page);
    return (std::max(first, end) - first) * page;
  }

  CacheSettings settings_;
  Blocks blocks_;
  std::map<uint64_t, uint64_t> segments_;
  std::array<Pool, 2> pools_;
  uint64_t lowest_address_ = uint64_t{1} << 63;  ///< The driver hands addresses out downwards.
  uint64_t reserved_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
};

/// Runs the traced step again and again, as the first steps of a run.
class StepReplay {
 public:
  StepReplay(std::span<const capture::StepTensor> step, std::span<const uint64_t> bytes,
             CacheSettings settings)
      : step_(step), bytes_(bytes), cache_(settings), freed_after_(step.size() + 1) {
    for (size_t index = 0; index < step.size(); ++index) {
      if (step[index].last_moment) freed_after_[*step[index].last_moment].push_back(index);
    }
  }

  /// Makes the tensors that outlast all steps: the optimizer's, or all the others.
  bool make_lasting(bool of_optimizer) {
    for (size_t index = 0; index < step_.size() && step_[index].first_moment == 0; ++index) {
      const bool is_wanted = (step_[index].part == capture::RoleMoment::Kind::optimizer) == of_optimizer;
      if (is_wanted && !step_[index].last_moment && cache_.allocate(bytes_[index]) == 0) return false;
    }
    return true;
  }

  bool run_step() {
    std::vector<uint64_t> addresses(step_.size());
    Leftovers leftovers;
    const auto free_after = [&](size_t moment) {
      for (const size_t index : freed_after_[moment]) {
        // One from before the step is what the last step left of that size and operation, such as a gradient.
        const auto left =
            step_[index].first_moment == 0 ? leftovers_.extract(key_of(index)) : Leftovers::node_type();
        if (const uint64_t address = left ? left.mapped() : std::exchange(addresses[index], 0))
          cache_.release(address);
      }
    };
    free_after(0);
    for (size_t index = 0; index < step_.size(); ++index) {
      const capture::StepTensor& tensor = step_[index];
      if (tensor.first_moment == 0) continue;
      if (tensor.part == capture::RoleMoment::Kind::optimizer && !make_state()) return false;
      addresses[index] = cache_.allocate(bytes_[index]);
      if (addresses[index] == 0) return false;
      if (!tensor.last_moment) leftovers.emplace(key_of(index), addresses[index]);
      free_after(tensor.first_moment);
    }
    leftovers_ = std::move(leftovers);
    return make_state();
  }

  uint64_t peak_bytes() const { return cache_.peak_bytes(); }

 private:
  using Leftovers = std::multimap<std::pair<uint64_t, std::string_view>, uint64_t>;
  Leftovers::key_type key_of(size_t index) const { return {step_[index].bytes, step_[index].operation}; }
  bool make_state() { return std::exchange(has_state_, true) || make_lasting(true); }

  std::span<const capture::StepTensor> step_;
  std::span<const uint64_t> bytes_;
  CacheModel cache_;
  std::vector<std::vector<size_t>> freed_after_;
  Leftovers leftovers_;
  bool has_state_ = false;
};

}  // namespace

std::optional<uint64_t> replay_in_cache(std::span<const capture::StepTensor> step,
                                        std::span<const uint64_t> bytes, CacheSettings settings) {
  // The cache has settled by then. A trace that has nothing from before it is a whole run already.
  const int steps = !step.empty() && step[0].first_moment == 0 ? 4 : 1;
  StepReplay replay(step, bytes, settings);
  bool fits = replay.make_lasting(false);
  for (int number = 0; fits && number < steps; ++number) fits = replay.run_step();
  return fits ? std::optional(replay.peak_bytes()) : std::nullopt;
}

}  // namespace memtally::analysis
