// memtally top: a live view of a capture that is being written.
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "analysis/overview.hpp"
#include "capture/sqlite/file_lock.hpp"
#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/screen.hpp"
#include "report/text/live.hpp"
#include "report/text/wrap.hpp"

namespace memtally::cli {
namespace {

using namespace std::chrono_literals;
using TopClock = std::chrono::steady_clock;

/// Reads a capture again and again, and remembers what the user has chosen.
class Watcher {
 public:
  explicit Watcher(const Arguments& arguments)
      : paths_(arguments.operands), job_(first_reading()), heap_(selected_heap(job_, arguments)) {
    if (arguments.has("--pid"))
      chosen_ = static_cast<size_t>(selected_processes(job_, arguments).processes.back()->id);
    for (const analysis::Process& process : job_.processes)
      rates_.push_back(allocation_rate({.end_ns = process.start_ns}, process));
  }

  /// Returns how long it is until the next reading is due.
  std::chrono::milliseconds refresh() {
    if (paused_ || !job_.files[0].being_written) return 1h;
    if (const auto start = TopClock::now(); start >= due_) {
      analysis::Job job = analysis::load_job(paths_);
      rates_.resize(job.processes.size());
      for (size_t i = 0; i < std::min(rates_.size(), job_.processes.size()); ++i) {
        if (job.processes[i].end_ns == job_.processes[i].end_ns) continue;
        rates_[i] = allocation_rate(job_.processes[i], job.processes[i]);
      }
      job_ = std::move(job);
      // The program needs the processor more: reading a large capture gets a tenth of one at most.
      due_ = start + std::max<TopClock::duration>(1s, 10 * (TopClock::now() - start));
    }
    return std::max(0ms, std::chrono::ceil<std::chrono::milliseconds>(due_ - TopClock::now()));
  }

  void press(char key) {
    const size_t columns = report::kLiveColumns.size();
    const size_t count = job_.processes.size();
    if (key == 'l' || key == 'h') sorted_by_ = (sorted_by() + (key == 'l' ? 1 : columns - 1)) % columns;
    if ((key == 'j' || key == 'k') && count > 0) {
      chosen_ = (static_cast<size_t>(shown()->id) + (key == 'j' ? 1 : count - 1)) % count;
    }
    if (key == ' ') paused_ = !paused_;
  }

  std::vector<std::string> lines(size_t height) const {
    const analysis::CaptureFile& file = job_.files[0];
    const analysis::Process* process = shown();
    const char* live = paused_ ? "paused" : "recording";
    const char* over = file.run.finished ? "finished" : "cut short";
    return report::live_lines(
        job_, {process, process != nullptr ? rates_[static_cast<size_t>(process->id)] : 0, sorted_by(),
               file.being_written ? live : over, terminal_style(), height, heap_});
  }

 private:
  /// `memtally run … & memtally top` gets here before the capture does.
  analysis::Job first_reading() const {
    for (const auto last_try = TopClock::now() + 2s;; std::this_thread::sleep_for(100ms)) {
      std::error_code missing;
      const bool is_new =
          std::filesystem::is_empty(paths_[0], missing) || missing || capture::is_being_written(paths_[0]);
      try {
        return analysis::load_job(paths_);
      } catch (const capture::Error&) {
        if (!is_new || TopClock::now() >= last_try) throw;
      }
    }
  }

  /// Allocations a second between two readings of one process.
  double allocation_rate(const analysis::Process& earlier, const analysis::Process& later) const {
    const analysis::Selection chosen(job_, {}, heap_);
    const uint64_t before = chosen.heap_of(earlier).totals.allocations;
    const uint64_t after = chosen.heap_of(later).totals.allocations;
    if (later.end_ns <= earlier.end_ns || after < before) return 0;
    return static_cast<double>(after - before) * 1e9 / static_cast<double>(later.end_ns - earlier.end_ns);
  }

  /// Until the user chooses, the largest of those that are running.
  const analysis::Process* shown() const {
    if (chosen_ && *chosen_ < job_.processes.size()) return &job_.processes[*chosen_];
    const analysis::Selection all(job_, analysis::Selection(job_).processes, heap_);
    analysis::Selection running = all;
    std::erase_if(running.processes,
                  [](const analysis::Process* each) { return each->ending != capture::Ending::running; });
    return analysis::main_process(running.processes.empty() ? all : running);
  }

  /// Until the user chooses, by what is live. Little is once a process has ended, so then by its peak.
  size_t sorted_by() const {
    const analysis::Process* process = shown();
    return sorted_by_.value_or(process != nullptr && process->ending != capture::Ending::running ? 1 : 0);
  }

  std::vector<std::string> paths_;
  analysis::Job job_;
  std::string heap_;
  std::vector<double> rates_;  ///< Allocations a second, by process.
  TopClock::time_point due_ = TopClock::now() + 1s;
  std::optional<size_t> chosen_;
  std::optional<size_t> sorted_by_;
  bool paused_ = false;
};

bool can_take_screen() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 && terminal != nullptr &&
         std::string_view(terminal) != "dumb";
}

int watch_capture(const Arguments& arguments) {
  Watcher watcher(arguments);
  if (!can_take_screen()) {
    constexpr size_t kPrintedLines = 24;
    write_output({}, [&](std::ostream& out) {
      for (const std::string& line : watcher.lines(kPrintedLines)) out << line << '\n';
    });
    return 0;
  }
  Screen screen;
  for (;;) {
    const auto until_due = watcher.refresh();
    Screen::draw(watcher.lines(Screen::height() - 1),
                 report::cut_off("q quit · ← → sort · ↑ ↓ process · space pause", terminal_style().width));
    for (const char key : screen.wait(until_due)) {
      if (key == 'q') return 0;
      watcher.press(key);
    }
  }
}

const Registered kTop({
    .name = "top",
    .summary = "Watch a capture while it is being written",
    .position = 15,
    .operands = {{"FILE", "A capture"}},
    .options = {{"--pid", "PID", "Begin with this process, not the largest that is running"}, heap_option()},
    .examples = {{"From a second terminal, while memtally run -o run.db goes on", "memtally top run.db"},
                 {"One screen as plain text, for a log", "memtally top run.db >> memory.log"}},
    .run = watch_capture,
});

}  // namespace
}  // namespace memtally::cli
