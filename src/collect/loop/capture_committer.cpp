#include "collect/loop/capture_committer.hpp"

#include <unistd.h>

#include <algorithm>

namespace memtally::collect {

void CaptureCommitter::take_new_stacks() {
  capture::Update fresh;
  stacks_.take_new_frames(fresh);
  symbolizer_->add(fresh, stacks_);
  std::ranges::move(fresh.modules, std::back_inserter(pending_.modules));
  std::ranges::move(fresh.frames, std::back_inserter(pending_.frames));
}

bool CaptureCommitter::is_busy() const {
  return writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

void CaptureCommitter::write(capture::Update& update) {
  if (!failure_.empty()) return;
  secrets_.mask(update.run.command);
  for (capture::Process& process : update.processes) secrets_.mask(process.command);
  for (auto& [id, frame] : update.frames) {
    for (capture::Location& location : frame.locations) {
      if (const auto label = labels_.find(location.file); label != labels_.end())
        location.file = label->second;
    }
  }
  try {
    writer_.commit(update);
    if (update.run.finished) writer_.restore_name();
  } catch (const capture::Error& error) {
    failure_ = error.what();
  }
}

void CaptureCommitter::commit(const capture::Run& run, std::vector<capture::Process> processes) {
  take_new_stacks();
  capture::Update update = std::exchange(pending_, {});
  stacks_.take_new_nodes(update);
  update.run = run;
  update.processes = std::move(processes);
  symbolizer_->take_named(update);
  if (writing_.valid()) writing_.get();
  writing_ = std::async(std::launch::async, [this, update = std::move(update)]() mutable {
    // On Linux this lowers one thread: the file can wait, while the program and the ring cannot. No other
    // thread can take a commit over, so a busy machine must still give it a good share: here over a quarter.
    [[maybe_unused]] const int niceness = nice(4);
    write(update);
  });
}

void CaptureCommitter::finish(capture::Run& run, const Progress& progress) {
  while (const size_t unnamed = symbolizer_->help(std::chrono::milliseconds(250))) progress(unnamed);
  capture::Update update;
  stacks_.take_new_nodes(update);
  update.run = run;
  update.run.finished = true;
  symbolizer_->take_named(update);
  // Its tables take a while to free, and the last commit is still being written.
  symbolizer_.reset();
  if (writing_.valid()) writing_.get();
  write(update);
  writer_.close();
  run = update.run;
}

}  // namespace memtally::collect
