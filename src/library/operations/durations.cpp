#include "library/operations/durations.hpp"

namespace memtally::library {

void Durations::add(const Durations& other) {
  if (other.count_ == 0) return;
  widen_to(other.first_bucket_);
  widen_to(other.first_bucket_ + other.buckets_.size() - 1);
  for (size_t i = 0; i < other.buckets_.size(); ++i)
    buckets_[other.first_bucket_ - first_bucket_ + i] += other.buckets_[i];
  count_ += other.count_;
  total_ns_ += other.total_ns_;
  min_ns_ = std::min(min_ns_, other.min_ns_);
  max_ns_ = std::max(max_ns_, other.max_ns_);
}

void Durations::widen_to(size_t bucket) {
  if (buckets_.empty()) first_bucket_ = bucket;
  if (bucket < first_bucket_) {
    buckets_.insert(buckets_.begin(), first_bucket_ - bucket, 0);
    first_bucket_ = bucket;
  }
  buckets_.resize(std::max(buckets_.size(), bucket - first_bucket_ + 1));
}

double Durations::at_rank(uint64_t rank) const {
  if (rank == 0) return static_cast<double>(min_ns_);
  if (rank == count_ - 1) return static_cast<double>(max_ns_);
  size_t index = 0;
  for (; rank >= buckets_[index]; ++index) rank -= buckets_[index];
  const size_t bucket = first_bucket_ + index;
  const size_t shift = std::max<size_t>(bucket / kPerDoubling, 1) - 1;
  const uint64_t middle = ((bucket - shift * kPerDoubling) << shift) + (uint64_t{1} << shift) / 2;
  return static_cast<double>(std::clamp(middle, min_ns_, max_ns_));
}

}  // namespace memtally::library
