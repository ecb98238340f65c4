// Takes the looks at one process, and keeps the highest and the latest that was asked for.
//
//     tracer      stops the threads ─────── holds them ─────── lets them go
//     collector                 drains the ring, forks                       stores the result
//     analyser                                        copies ─┘ searches ───┘
//
// The collector never waits for either, so it goes on draining the other processes' rings.
#pragma once

#include <list>
#include <memory>

#include "collect/looks/analyser.hpp"
#include "collect/looks/job_looks.hpp"
#include "collect/looks/look_rule.hpp"
#include "collect/process/process_state.hpp"

namespace memtally::collect {

class ProcessLooks {
 public:
  ProcessLooks(RunContext& run, ProcessState& state, const ProcFiles& files)
      : run_(run), job_(run.looks), state_(state), files_(files) {}
  ~ProcessLooks();
  ProcessLooks(const ProcessLooks&) = delete;
  ProcessLooks& operator=(const ProcessLooks&) = delete;

  void request();
  /// Call while the process waits before its exit.
  void before_exit(bool is_first_process);
  /// Call after each drain. `can_be_paused` is false once the image has ended or has begun an exec.
  void review(bool can_be_paused);
  bool is_busy() const { return pause_ || !analyses_.empty(); }
  /// Gives up what is under way.
  void abandon();

  const capture::Looks& found() const { return found_; }

 private:
  struct Analysis {
    std::unique_ptr<Analyser> analyser;
    uint64_t height = 0;
    uint64_t requests = 0;  ///< How many it answers.
    uint64_t pause_ns = 0;
  };
  struct Pause {
    std::unique_ptr<PauseRecord, Unmap> record;
    std::optional<HelperProcess> tracer;
    uint64_t start_ns = 0;
    uint64_t live_bytes = 0;  ///< As the collector knew it at the start, like the next two.
    uint64_t peak_bytes = 0;
    uint64_t height = 0;
    uint64_t requests = 0;
    std::optional<Analysis> analysis;
    bool is_over = false;  ///< The program goes on, though the tracer may still have work.
  };

  void begin_pause();
  void continue_pause(bool can_be_paused);
  void begin_analysis();
  void end_pause();
  void drop_outdated();
  void finish(const Analysis& analysis, Analyser::Result result);
  void fail(uint64_t requests, std::string reason);

  RunContext& run_;
  JobLooks& job_;
  ProcessState& state_;
  const ProcFiles& files_;
  LookRule rule_;
  uint64_t requests_ = 0;
  bool is_exit_due_ = false;
  size_t tries_ = 0;
  std::unique_ptr<Pause> pause_;
  std::list<Analysis> analyses_;  ///< The oldest first.
  uint64_t next_check_ns_ = 0;
  uint64_t failed_ns_ = 0;
  uint64_t highest_ = 0;
  std::optional<capture::Look> requested_;
  capture::Looks found_;
};

}  // namespace memtally::collect
