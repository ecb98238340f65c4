// The process images of a run, and how they descend from each other.
//
// An image that loads the probe announces itself. One that does not is known from its parent's word that it
// has started a program. Such an image is expected, and becomes part of the run, with RSS only, if it ends or
// lives a while without connecting.
#pragma once

#include <absl/container/node_hash_map.h>

#include <list>

#include "collect/cgroup.hpp"
#include "collect/job_peak.hpp"
#include "collect/process_image.hpp"

namespace memtally::collect {

class ProcessTable {
 public:
  explicit ProcessTable(RunContext& run) : run_(run) {}

  /// `pid` is starting the program at `path`, or is a forked child if that is not given.
  void expect(pid_t pid, pid_t parent_pid, const std::optional<std::string>& path);
  void connect(Connection connection);
  void on_reaped(pid_t pid, int wait_status);

  /// True if there may be more.
  bool drain();
  /// A poll is these two with a drain between them.
  void read_statuses();
  void use_statuses();

  /// Of the live processes together, as last polled.
  uint64_t rss_bytes() const;
  size_t live_count() const { return live_.size(); }
  bool is_live(pid_t pid) const { return live_.contains(pid); }
  void leave_rest_running();

  /// The reports of the images that are live, and of those that have ended since the last call.
  std::vector<capture::Process> take_reports(bool is_last);
  /// Adds the job's peak and its limit.
  void fill(capture::Run& run) const;

 private:
  struct Entry {
    Entry(RunContext& run, pid_t pid, uint64_t start_ns) : image(run, pid, start_ns) {}
    ProcessImage image;
    bool is_listed = false;
    MemoryCgroup* cgroup = nullptr;
  };
  struct Reaping {
    int wait_status = 0;
    uint64_t time_ns = 0;
  };
  /// The images that have a pid now. Both, while a recorded one is in an exec that may yet fail.
  struct Holders {
    std::unique_ptr<Entry> recorded;
    std::unique_ptr<Entry> expected;
  };
  /// What outlasts an image, for its children's sake.
  struct Lineage {
    capture::ProcessId id{};
    pid_t parent_pid = 0;
    std::vector<std::string> command;
    std::string executable;
    std::string allocator;
    uint64_t seen_ns = 0;
  };

  std::unique_ptr<Entry> make_entry(pid_t pid, pid_t parent_pid, bool is_forked, uint64_t start_ns);
  void list(Entry& entry);
  void remember(Entry& entry);
  Lineage* lineage_of(pid_t pid);
  void collect_news(Entry& entry);
  void act_on_news();
  void describe_unrecorded(Entry& entry);
  void retire(std::unique_ptr<Entry>& entry, capture::Ending ending);
  void retire_all(pid_t pid, capture::Ending ending);
  void settle_ended(bool is_last);
  void measure_job(bool is_falling);

  RunContext& run_;
  absl::node_hash_map<pid_t, Holders> live_;
  std::list<std::unique_ptr<Entry>> ended_;  ///< Waiting a moment for their parent to say how.
  /// Freeing their books takes a while, so at the end of the run that waits until the last commit has begun.
  std::vector<std::unique_ptr<Entry>> settled_;
  std::vector<capture::Process> final_reports_;
  absl::flat_hash_map<pid_t, Lineage> lineages_;
  absl::flat_hash_map<pid_t, Reaping> wait_statuses_;  ///< For processes whose end has yet to be seen.
  std::vector<std::pair<pid_t, FamilyNews>> news_;
  uint32_t listed_count_ = 0;

  absl::node_hash_map<std::string, MemoryCgroup> cgroups_;
  std::optional<uint64_t> limit_bytes_;
  JobPeak job_peak_{run_.budgets.job_pss};
};

}  // namespace memtally::collect
