// Commits what has been collected to the capture. Symbolizing and writing happen on other threads, so that
// draining the rings never waits for them.
#pragma once

#include <unistd.h>

#include <functional>
#include <future>
#include <map>
#include <string>

#include "capture/sqlite/writer.hpp"
#include "collect/loop/secrets.hpp"
#include "collect/stacks/stack_table.hpp"
#include "collect/stacks/symbolizer.hpp"

namespace memtally::collect {

/// Called now and then during a slow finish, with the number of code addresses that are still to be named.
using Progress = std::function<void(size_t)>;

/// What the capture calls some of Python's files, such as "In [3]" for a notebook's cell.
using FileLabels = std::map<std::string, std::string>;

class CaptureCommitter {
 public:
  /// `variables` are the program's environment, whose secrets are masked. Throws capture::Error.
  CaptureCommitter(const std::filesystem::path& path, bool force, StackTable& stacks,
                   const char* const* variables, FileLabels labels)
      : writer_(path, force), stacks_(stacks), secrets_(variables), labels_(std::move(labels)) {}

  /// Starts to symbolize the new frames. Call it early, while their files are still there.
  void take_new_stacks();

  bool is_symbolizing() { return symbolizer_->unnamed() > 0; }
  bool is_busy() const;
  void commit(const capture::Run& run, std::vector<capture::Process> processes);
  /// Waits for the last names, marks the capture as finished and closes it. Adds to the run's warnings.
  void finish(capture::Run& run, const Progress& progress);

  /// Why the capture is not whole at its name; empty if it is. Valid after `finish`.
  const std::string& failure() const { return failure_; }

 private:
  void write(capture::Update& update);

  capture::Writer writer_;
  StackTable& stacks_;
  std::optional<Symbolizer> symbolizer_{std::in_place};
  SecretMasker secrets_;
  FileLabels labels_;
  capture::Update pending_;
  std::string failure_;
  std::future<void> writing_;
};

}  // namespace memtally::collect
