// A clock that stands still while the job is idle. The histories of heaps run on it, so that a night of
// waiting does not squeeze an hour of load into one window.
#pragma once

#include <algorithm>
#include <cstdint>

namespace memtally::collect {

struct Moment {
  uint64_t time_ns = 0;     ///< Since the run's start.
  uint64_t working_ns = 0;  ///< Without the time for which the job was idle.
  uint64_t work_ns = 0;     ///< The processor time of all its processes.
};

class WorkClock {
 public:
  /// `work_ns` is the processor time that the job has used since the last call.
  void advance(uint64_t time_ns, uint64_t work_ns) {
    // A job that uses half a percent of a processor is working. Work that comes in bursts fills the gaps
    // between them, up to a limit.
    constexpr uint64_t kTimePerWork = 200, kMaxCreditNs = 100'000'000;
    credit_ns_ += kTimePerWork * work_ns;
    const uint64_t step_ns = std::min(time_ns - std::min(time_ns, now_.time_ns), credit_ns_);
    credit_ns_ = std::min(credit_ns_ - step_ns, kMaxCreditNs);
    now_ = {time_ns, now_.working_ns + step_ns, now_.work_ns + work_ns};
  }

  const Moment& now() const { return now_; }

 private:
  Moment now_;
  uint64_t credit_ns_ = 0;
};

}  // namespace memtally::collect
