// A process's memory as the kernel sees it: what was resident, and who owned it.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

/// The highest values in the interval that ends at `time_ns`.
struct TimelinePoint {
  uint64_t time_ns = 0;
  uint64_t live_bytes = 0;
  uint64_t rss_bytes = 0;
  uint64_t vm_bytes = 0;
  uint64_t device_bytes = 0;  ///< Live on all devices together.
};

struct LargeBlock {
  StackId stack{};
  uint64_t bytes = 0;
  uint64_t allocated_ns = 0;
  std::optional<uint64_t> freed_ns;
};

enum class RssPart : uint8_t {
  heap_live,
  heap_free,
  anonymous_maps,
  mapped_files,
  code,
  stacks,
  shared,
  profiler,
  inherited,
  untracked,
};
constexpr std::array<std::string_view, 10> kRssPartNames = {
    "heap_live", "heap_free", "anonymous_maps", "mapped_files", "code",
    "stacks",    "shared",    "profiler",       "inherited",    "untracked"};

/// Every resident byte at one moment, in exactly one part.
struct RssSnapshot {
  uint64_t time_ns = 0;
  std::array<uint64_t, kRssPartNames.size()> parts{};  ///< Indexed by RssPart.
  uint64_t swap_bytes = 0;                             ///< Not resident, so in no part.

  uint64_t& operator[](RssPart part) { return parts[static_cast<size_t>(part)]; }
  uint64_t operator[](RssPart part) const { return parts[static_cast<size_t>(part)]; }
  uint64_t total() const {
    uint64_t sum = 0;
    for (const uint64_t bytes : parts) sum += bytes;
    return sum;
  }
};

struct ResidentFile {
  std::string path;
  RssPart part = RssPart::mapped_files;  ///< Or `code`, or `shared`.
  uint64_t mapped_bytes = 0;
  uint64_t resident_bytes = 0;
};

struct ResidentStack {
  StackId stack{};
  uint64_t requested_bytes = 0;  ///< Its live blocks and mappings, files included.
  uint64_t resident_bytes = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 trips over the 0 that the compiler generates
  auto operator<=>(const ResidentStack&) const = default;
};

/// The arenas that glibc gives to threads other than the first, once there are several.
constexpr std::string_view kThreadArenas = "glibc's arenas for threads";

/// The snapshot nearest the peak of RSS, with its owners.
struct PeakRssSnapshot {
  RssSnapshot snapshot;
  bool coarse = false;  ///< Pages could not be told apart: each mapping is taken as evenly resident.
  std::vector<ResidentFile> files;
  std::vector<ResidentStack> stacks;
  /// The shares of `heap_free` that are known to lie apart from the rest: kThreadArenas, or an inner
  /// allocator.
  std::vector<std::pair<std::string, uint64_t>> kept;
};

}  // namespace memtally::capture
