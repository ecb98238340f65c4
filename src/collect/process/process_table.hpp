// The process images of a run, and how they descend from each other.
//
// An image that loads the probe announces itself. One that does not is known because its parent reports that
// it has started a program, or because ProcessFinder finds it. Such an image is called expected. It is listed
// in the capture, with RSS only, if it clearly cannot connect, or if it ends or lives a while unconnected.
#pragma once

#include <absl/container/node_hash_map.h>

#include <list>

#include "collect/process/children.hpp"
#include "collect/process/crowds.hpp"
#include "collect/process/external_info.hpp"
#include "collect/process/process_finder.hpp"
#include "collect/process/process_image.hpp"
#include "collect/rss/cgroup.hpp"
#include "collect/rss/job_peak.hpp"

namespace memtally::collect {

class ProcessTable final : JobPeak::Job {
 public:
  struct Reaping {
    int wait_status = 0;
    /// The kernel's figure, which covers all of the process's images and the children that it waited for.
    std::optional<uint64_t> peak_rss_bytes;
    bool had_children = true;
    uint64_t time_ns = 0;
  };

  /// Make it while the program is held before its exec. For an attach, `supervisor` is the program too.
  ProcessTable(RunContext& run, pid_t supervisor, pid_t program, std::string job_directory);

  void on_program_started(const std::string& path);
  void connect(Connection connection);
  /// It has loaded the probe, but could not hand in a ring.
  void on_unconnected(pid_t pid);
  void on_reaped(pid_t pid, Reaping reaping);

  /// True if there may be more.
  bool drain();
  /// A poll calls read_statuses, drain and use_statuses, in that order.
  void read_statuses();
  void use_statuses();
  /// Takes in the processes that nobody has announced. True if there were any. See ProcessFinder::find_new.
  bool find_others(bool is_needed);
  /// Call after each drain. True while a look is under way.
  bool review_looks();
  void take_look_requests();
  /// Call after each poll. True if the cgroup has come so much nearer to its limit that a commit is due.
  bool has_approached_limit();
  void forget_approach() {
    if (cgroup_) cgroup_->forget_approach();
  }

  /// Of the live processes together, as last polled.
  uint64_t rss_bytes() const;
  size_t live_count() const { return live_.size(); }
  bool is_live(pid_t pid) const { return live_.contains(pid); }
  /// `ending` is left_running or detached.
  void leave_rest(capture::Ending ending);

  /// The reports of the images that are live, and of those that have ended since the last call.
  std::vector<capture::Process> take_reports(bool is_last);
  /// False where /proc does not show the job's processes.
  bool can_read_rss() const { return launcher_rss_bytes_ != 0; }
  /// Adds the job's peaks and its cgroup.
  void fill(capture::Run& run);

 private:
  /// Longer than the loader takes to reach the probe, as a rule. An image that connects later takes its entry
  /// over.
  static constexpr uint64_t kPatienceNs = 1000 * kMillisecond;
  /// What a process may touch between the last reading of its RSS and its exec.
  static constexpr uint64_t kExecBytes = 1 << 20;

  /// How the table came to know of an image that has not connected.
  enum class Origin { found, announced_exec, announced_fork };
  struct Entry {
    Entry(RunContext& run, pid_t pid, uint64_t start_ns) : image(run, pid, start_ns) {}
    ProcessImage image;
    uint64_t key = 0;
    bool is_listed = false;
    MemoryCgroup* cgroup = nullptr;
    std::string image_id;
    /// The most that the pid's earlier images can have added to the kernel's peak, if that is known.
    std::optional<uint64_t> earlier_peak_bytes;

    Origin origin = Origin::found;
    std::optional<ExternalInfo> external_info;
    bool is_unconnected = false;
  };
  /// The images that have one pid now. Both are set while a recorded one is in an exec that may yet fail.
  struct PidSlots {
    std::unique_ptr<Entry> recorded;
    std::unique_ptr<Entry> expected;
  };
  /// What is kept of an image after it has ended, because its children need it.
  struct Lineage {
    capture::ProcessId id{};
    pid_t parent_pid = 0;
    std::vector<std::string> command;
    std::string executable;
    std::string allocator;
    uint64_t seen_ns = 0;
    std::string not_recorded;
    std::optional<uint64_t> peak_bytes;  ///< Of this image and the pid's earlier ones, if that is known.
  };

  std::unique_ptr<Entry> make_entry(pid_t pid, pid_t parent_pid, bool is_forked, uint64_t start_ns);
  void list(Entry& entry);
  void remember(Entry& entry);
  Lineage* lineage_of(pid_t pid);
  /// Null unless that pid is live and recorded.
  ProcessState* state_of(pid_t pid);
  void gather_process_events(Entry& entry);
  void handle_process_events();
  Entry& expect(pid_t pid, pid_t parent_pid, Origin origin, const std::string& path = "");
  void watch_expected(PidSlots& slots);
  bool is_worth_listing(Entry& expected) const;
  void note_peak(Entry& entry, uint64_t time_ns);
  static void take_kernel_peak(Entry& entry, const Reaping& reaping);
  capture::Process report_of(Entry& entry, uint64_t now_ns) const;
  bool is_attached() const { return supervisor_ == program_; }
  void retire(std::unique_ptr<Entry>& entry, capture::Ending ending);
  void retire_all(pid_t pid, capture::Ending ending);
  void settle_ended(bool is_last);
  void review_live(uint64_t now_ns);

  std::vector<PssBounds::Member> members() override;
  bool refresh() override;
  bool has_newcomer() override;

  RunContext& run_;
  pid_t supervisor_;
  pid_t program_;
  std::string job_directory_;
  ProcessFinder finder_{supervisor_, program_};
  std::vector<ProcessFinder::Found> found_;
  uint64_t launcher_rss_bytes_;  ///< What the program's process holds of memtally's, before its exec.
  absl::node_hash_map<pid_t, PidSlots> live_;
  std::list<std::unique_ptr<Entry>>
      ended_;  ///< These wait a moment for their parent to report how they ended.
  /// Freeing their tables takes a while, so at the end of the run that waits until the last commit has begun.
  std::vector<std::unique_ptr<Entry>> settled_;
  std::vector<capture::Process> final_reports_;
  Crowds crowds_;
  Children children_{run_.budgets.children};
  absl::flat_hash_map<pid_t, Lineage> lineages_;
  absl::flat_hash_map<pid_t, Reaping> wait_statuses_;  ///< For processes whose end has yet to be seen.
  std::vector<std::pair<pid_t, ProcessEvent>> process_events_;
  uint32_t listed_count_ = 0;
  uint64_t last_key_ = 0;

  absl::node_hash_map<std::string, MemoryCgroup> cgroups_;
  MemoryCgroup* cgroup_ = nullptr;  ///< The one with the tightest limit, or in which a process was killed.
  JobPeak job_peak_{*this, run_.budgets.job_pss};
  uint64_t largest_peak_bytes_ = 0;
  uint64_t kernel_peak_bytes_ = 0;
  bool is_program_reaped_ = false;
};

}  // namespace memtally::collect
