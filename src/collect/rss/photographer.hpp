// Decides when a picture of one process's RSS is worth its cost, and keeps the pictures.
//
// The picture that matters is the one nearest the peak. RSS is polled, which is cheap, and a picture is taken
// when it stands above the best so far and is about to fall. Others are taken as the budget allows: while it
// rises, in case the process is killed, and now and then for the timeline. As the budget runs low, RSS must
// rise further.
#pragma once

#include <absl/functional/function_ref.h>

#include "collect/rss/picture.hpp"
#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

/// Shared by all processes of a run. Together these stay under 5% of its time, or half a second if that is
/// more, apart from what the largest process and the job's peak may overdraw.
struct PictureBudgets {
  TimeBudget pictures{200 * kMillisecond, 0.02};
  TimeBudget waits{20 * kMillisecond, 0.002};  ///< For holding the program back when no picture came of it.
  TimeBudget job_pss{250 * kMillisecond, 0.01};
  uint64_t largest_pictured_bytes = 0;
};

/// RSS lingers after a program has taken its data down, and may even creep higher. That explains no peak.
/// `picture` is the higher of the two. If it is late for lack of budget, it explains less even
/// than one that fell well short of the peak.
bool is_aftermath(const capture::Picture& picture, const capture::Picture& best, bool is_late);

class Photographer {
 public:
  enum class Occasion { poll, release, last_chance };

  Photographer(PictureBudgets& budgets, const KnownMemory& known, uint64_t start_ns)
      : budgets_(budgets), known_(known), start_ns_(start_ns) {}

  /// Returns the picture, if it has taken one that is the best so far. Before a release, it calls `let_go` as
  /// soon as it has read the page tables: the rest needs only the books, which stand still.
  const capture::PeakPicture* consider(Occasion occasion, const ProcFiles& files, const MemoryStatus& status,
                                       uint64_t now_ns, absl::FunctionRef<void()> let_go);

  /// Tells the probe what to wait for.
  void publish(wire::RingHeader& header) const;

  void fill(capture::Process& process) const;

 private:
  static constexpr size_t kMostPictures = 128;

  bool is_wanted(Occasion occasion, uint64_t now_ns) const;
  bool stands_above_best(double rise, uint64_t more_bytes = 0) const;
  double needed_rise() const;
  double needed_rise_before_release() const;
  bool take(const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns,
            absl::FunctionRef<void()> on_read);
  void keep(const capture::Picture& picture);

  PictureBudgets& budgets_;
  KnownMemory known_;
  uint64_t start_ns_;

  uint64_t rss_bytes_ = 0;
  uint64_t last_rise_ns_ = 0;
  uint64_t last_step_bytes_ = 0;  ///< By how much RSS rose between the last two looks.
  uint64_t most_live_bytes_ = 0;  ///< Since RSS last rose visibly.
  uint64_t best_rss_bytes_ = 0;   ///< As polled for the best picture.
  uint64_t last_picture_ns_ = 0;
  uint64_t last_rss_bytes_ = 0;
  uint64_t last_live_bytes_ = 0;
  bool was_refused_ = false;
  std::optional<capture::PeakPicture> best_;
  std::vector<capture::Picture> pictures_;
};

}  // namespace memtally::collect
