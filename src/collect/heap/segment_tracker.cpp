#include "collect/heap/segment_tracker.hpp"

#include <fmt/core.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <fstream>
#include <iterator>
#include <sstream>

namespace memtally::collect {

void SegmentTracker::add(uint64_t key, const Segment& segment) {
  constexpr size_t kMaxSegments = 1 << 20;
  if (segments_.size() < kMaxSegments && segments_.try_emplace(key, segment).second) new_.push_back(key);
}

void SegmentTracker::on(const wire::SegmentOpened& event, base::StackId stack) {
  // The id of a System V segment must not pass for an inode.
  const uint64_t key = event.inode != 0 ? event.inode : ~static_cast<uint64_t>(event.descriptor);
  add(key, {stack, label_from(event.path), event.descriptor,
            event.changed_unix_ns >= made_.start_unix_ns && made_.keys.insert(key).second});
}

void SegmentTracker::adopt(SegmentTracker& ended) {
  for (auto& [key, segment] : std::exchange(ended.segments_, {})) {
    if (!segment.is_made_here) continue;
    if (const auto own = segments_.find(key); own != segments_.end()) own->second.is_made_here = true;
    segment.bytes = 0;
    add(key, segment);
  }
}

std::optional<uint64_t> SegmentTracker::size_of(uint64_t key, const Segment& segment,
                                                const ProcFiles& files) {
  if (segment.path.empty()) {
    shmid_ds about{};
    if (shmctl(segment.descriptor, IPC_STAT, &about) != 0) return {};
    next_system_v_ns_ = next_system_v_ns_.value_or(0);
    return system_v_bytes_[segment.descriptor];
  }
  for (const std::string& path :
       {files.path(fmt::format("fd/{}", segment.descriptor)), files.path("root") + segment.path}) {
    struct stat about {};
    if (stat(path.c_str(), &about) == 0 && about.st_ino == key) return uint64_t{512} * about.st_blocks;
  }
  return {};
}

// Only this list says how much of a segment has been touched, and it has all of the machine's.
void SegmentTracker::read_system_v(uint64_t now_ns) {
  constexpr size_t kId = 1, kResident = 14, kSwapped = 15;
  system_v_bytes_.clear();
  std::ifstream list("/proc/sysvipc/shm");
  for (std::string line; std::getline(list, line);) {
    std::istringstream words(line);
    const std::vector<int64_t> fields(std::istream_iterator<int64_t>(words), {});
    if (fields.size() > kSwapped)
      system_v_bytes_[static_cast<int>(fields[kId])] = fields[kResident] + fields[kSwapped];
  }
  next_system_v_ns_ = now_ns + 50 * kMillisecond + system_v_bytes_.size() * kMillisecond / 2;
}

bool SegmentTracker::look_at(uint64_t key, const ProcFiles& files) {
  const auto found = segments_.find(key);
  if (found == segments_.end()) return false;
  Segment& segment = found->second;
  const uint64_t mapped = mappings_.segment_bytes(key);
  const auto size = mapped != 0 || segment.is_made_here ? size_of(key, segment, files) : std::nullopt;
  const uint64_t bytes = size.value_or(mapped);
  const uint64_t total = gauges_.get(capture::SeriesKind::segments, segment.stack);
  gauges_.set(capture::SeriesKind::segments, segment.stack,
              total + bytes - std::exchange(segment.bytes, bytes));
  if (size || mapped != 0) return true;
  if (segment.is_made_here) made_.keys.erase(key);
  segments_.erase(found);
  return false;
}

void SegmentTracker::review(const ProcFiles& files, uint64_t now_ns) {
  // A look takes about 5 µs, so these take under 0.5% of a processor.
  constexpr uint64_t kIntervalNs = 20 * kMillisecond;
  constexpr size_t kLooks = 16;
  if (now_ns < next_review_ns_) return;
  next_review_ns_ = now_ns + kIntervalNs;
  if (next_system_v_ns_ && now_ns >= *next_system_v_ns_) read_system_v(now_ns);
  for (const uint64_t key : mappings_.take_unmapped_segments()) look_at(key, files);
  // The more segments come, the faster those that have gone must be found.
  for (size_t left = std::min(in_turn_.size(), kLooks + 2 * new_.size()); left > 0; --left) {
    if (look_at(in_turn_.front(), files)) in_turn_.push_back(in_turn_.front());
    in_turn_.pop_front();
  }
  for (const uint64_t key : std::exchange(new_, {})) {
    if (look_at(key, files)) in_turn_.push_front(key);
  }
}

}  // namespace memtally::collect
