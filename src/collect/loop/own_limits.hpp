// Watches the collector's own memory, so that a shortage costs the recording and not the program.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace memtally::collect {

class OwnLimits {
 public:
  /// Call at each poll. Returns a reason to stop recording, while there is still room for a last commit.
  ///
  /// It also puts the collector first in line for the kernel's OOM killer, for as long as it holds enough for
  /// its death to save the job. Killing a small collector would lose the evidence, and the program would be
  /// next all the same.
  std::optional<std::string> review(uint64_t job_rss_bytes, uint64_t now_ns);

 private:
  void set_first_victim(bool is_first);

  uint64_t reviewed_ns_ = 0;
  std::optional<std::string> usual_adjustment_;  ///< Its oom_score_adj, while that is raised.
};

}  // namespace memtally::collect
