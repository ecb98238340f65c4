#include "cli/recording.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <iostream>
#include <memory>

#include "report/text/summary.hpp"

namespace memtally::cli {

collect::RunOptions recording_options(const Arguments& arguments) {
  collect::RunOptions options{.version = MEMTALLY_VERSION};
  options.output = arguments.text("--output").value_or(options.output);
  options.force = arguments.has("--force");
  options.sample_bytes = arguments.size("--sample").value_or(0);
  if (arguments.has("--sample") && (options.sample_bytes == 0 || options.sample_bytes > uint64_t{1} << 40)) {
    throw UsageError(
        "--sample: give a size from 1 byte to 1TiB, such as 512KiB, or leave it out to record every block");
  }
  options.all_stacks = arguments.has("--all-stacks");

  const auto has_shown_progress = std::make_shared<bool>(false);
  if (isatty(STDERR_FILENO)) {
    options.progress = [=](size_t unnamed) {
      std::cerr << fmt::format("\rmemtally: finishing, {} code addresses left to name\033[K", unnamed);
      *has_shown_progress = true;
    };
  }
  options.summarize = [=, is_quiet = arguments.has("--quiet")](const collect::JobRecord& job) {
    if (*has_shown_progress) std::cerr << "\r\033[K";
    return is_quiet ? "" : report::summary(job.run, job.processes, job.path);
  };
  return options;
}

}  // namespace memtally::cli
