#include "memtally/memory_snapshot.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/proc_status.hpp"
#include "library/read_snapshot.hpp"

namespace memtally {
namespace {

Error unreadable_error(const std::string& path) {
  return {ErrorCode::unreadable, path + ": " + std::generic_category().message(errno)};
}

}  // namespace

MemorySnapshot library::read_snapshot(const std::string& proc_directory) {
  const std::optional<std::string> statm = base::read_file(proc_directory + "/statm");
  if (!statm) throw unreadable_error(proc_directory + "/statm");
  const std::optional<uint64_t> vm_pages = base::number_after(*statm, "");
  const auto rss_pages = base::number_after(*statm, statm->substr(0, statm->find(' ')));
  if (!vm_pages || !rss_pages)
    throw Error(ErrorCode::malformed, proc_directory + "/statm does not begin with two numbers");

  // Not ru_maxrss, which is inherited across exec.
  const base::ProcStatus status(proc_directory + "/status");
  if (!status.was_read()) throw unreadable_error(proc_directory + "/status");
  if (!status.number("VmHWM:")) throw Error(ErrorCode::malformed, proc_directory + "/status gives no VmHWM");

  const auto page_bytes = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  return {*rss_pages * page_bytes, *vm_pages * page_bytes, status.bytes("VmHWM:")};
}

MemorySnapshot MemorySnapshot::capture() { return library::read_snapshot("/proc/self"); }

MemoryDifference MemorySnapshot::operator-(const MemorySnapshot& earlier) const {
  return {static_cast<int64_t>(rss_bytes - earlier.rss_bytes),
          static_cast<int64_t>(vm_bytes - earlier.vm_bytes),
          static_cast<int64_t>(peak_rss_bytes - earlier.peak_rss_bytes)};
}

std::string LeakCheck::text() const {
  return fmt::format("{}: RSS changed by {:+} bytes in {} iterations ({:+.1f} each); the tolerance is {}",
                     passed ? "passed" : "failed", growth.rss_bytes, options.iterations,
                     rss_bytes_per_iteration, options.tolerance_bytes);
}

LeakCheck check_for_leak(const std::function<void()>& work, const LeakCheckOptions& options) {
  if (!work) throw Error(ErrorCode::invalid_argument, "a leak check needs a function to run");
  if (options.iterations == 0) throw Error(ErrorCode::invalid_argument, "a leak check needs an iteration");

  LeakCheck check{.options = options};
  for (uint64_t run = 0; run < options.warm_up; ++run) work();
  MemorySnapshot::capture();  // Its own pages must be resident before the one that counts.
  check.before = MemorySnapshot::capture();
  for (uint64_t run = 0; run < options.iterations; ++run) work();
  check.after = MemorySnapshot::capture();

  check.growth = check.after - check.before;
  const auto iterations = static_cast<double>(options.iterations);
  check.rss_bytes_per_iteration = static_cast<double>(check.growth.rss_bytes) / iterations;
  check.vm_bytes_per_iteration = static_cast<double>(check.growth.vm_bytes) / iterations;
  check.passed =
      check.growth.rss_bytes <= 0 || static_cast<uint64_t>(check.growth.rss_bytes) <= options.tolerance_bytes;
  return check;
}

}  // namespace memtally
