#include "collect/job_peak.hpp"

namespace memtally::collect {

void JobPeak::raise_to(uint64_t bytes, uint64_t now_ns) {
  if (bytes <= bytes_) return;
  bytes_ = bytes;
  time_ns_ = now_ns;
}

void JobPeak::consider(std::span<ProcessImage* const> images, bool is_falling, uint64_t now_ns) {
  uint64_t rss_sum = 0;
  for (const ProcessImage* image : images) rss_sum += image->rss_bytes();
  if (images.size() < 2 || rss_sum <= bytes_ + bytes_ / 100) return;
  // Copy-on-write raises PSS while RSS stands still, so time alone is a reason to look again. Part of the
  // budget is kept for the moments that matter most.
  const double level = budget_.level();
  const bool is_time = level > 0.5 && now_ns - measured_ns_ > std::max(20 * kMillisecond, 20 * last_cost_ns_);
  const bool is_first_to_end = images.size() >= measured_count_ || now_ns - measured_ns_ > 4 * last_cost_ns_;
  if (is_falling ? level <= 0 || !is_first_to_end : !is_time) return;

  const uint64_t spent_before = budget_.spent_ns();
  budget_.spend_on([&] {
    uint64_t sum = 0;
    for (const ProcessImage* image : images) sum += image->files().pss_bytes().value_or(0);
    // Had one ended meanwhile, the others' shares would have grown after its own was counted.
    const auto is_still_there = [](ProcessImage* image) {
      return ProcFiles(image->files()).status().has_value();
    };
    if (std::ranges::all_of(images, is_still_there)) raise_to(sum, now_ns);
  });
  last_cost_ns_ = budget_.spent_ns() - spent_before;
  measured_ns_ = now_ns;
  measured_count_ = images.size();
}

}  // namespace memtally::collect
