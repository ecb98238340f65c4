// What the evidence covers: which processes, which figures, and how exactly. `check`, the reports and the
// exports all ask here, so that they cannot disagree, and none of them shows "not recorded" as 0.
//
// For example, a script runs a static helper that is gone before the first poll. The helper is a gap in the
// heap's evidence, and nothing bounds what it asked for. It is a gap in RSS too, but there the kernel's own
// count says how much it can have had at most. So a budget of RSS can pass, and one of leaks cannot.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/job.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {

/// Two measurements of the same RSS or growth differ by about this much.
constexpr uint64_t kMeasuringNoise = kMiB;

/// The figures that come from one source, and so are missing together.
enum class Evidence : uint8_t { rss, pss, heap, device };
constexpr std::array<std::string_view, 4> kEvidenceNames = {"rss", "pss", "heap", "device"};

enum class Accuracy : uint8_t { exact, estimated, lower_bound, not_recorded };
constexpr std::array<std::string_view, 4> kAccuracyNames = {"exact", "estimated", "lower_bound",
                                                            "not_recorded"};

/// A reason why a figure may be higher than the capture says.
struct Gap {
  const CaptureFile* file = nullptr;
  const Process* process = nullptr;  ///< Null if the gap is in the capture as a whole.
  std::string reason;                ///< It follows the process's or the capture's name: "was not recorded".
  std::optional<uint64_t> at_most_bytes;  ///< How high the figure can have been there, if that is known.
};

struct Coverage {
  Accuracy accuracy = Accuracy::exact;
  std::vector<Gap> gaps;
  /// For RSS and PSS: the most that the figure can have been. It is known only if every gap has a bound.
  std::optional<uint64_t> at_most_bytes;
};

/// What the figures of the selection's heap come from.
Evidence heap_evidence(const Selection& selection);

/// How well the highest figure among these processes is known. PSS is always that of the whole job.
Coverage coverage(const Selection& selection, Evidence evidence);

/// How well one process's own figures are known. `evidence` is not PSS.
Accuracy accuracy(const capture::Run& run, const Process& process, Evidence evidence);

/// "ldconfig (pid 7) was not recorded: it is statically linked".
std::string gap_text(const Job& job, const Gap& gap);

/// "192 MiB", "at least 192 MiB" or "not recorded". A narrow column passes a shorter `at_least`.
std::string peak_rss_text(const capture::Run& run, const Process& process,
                          std::string_view at_least = "at least ");

/// The peak of all processes at once: "66.3 MiB", "1.18 GiB to 2.60 GiB", "at least 1.18 GiB", or nothing if
/// it was not recorded.
std::optional<std::string> peak_pss_text(const Job& job);
std::optional<std::string> peak_pss_text(const capture::Run& run, std::span<const Process> processes);

/// False if any event was lost, or a recording has not finished or stopped before its job did.
bool is_complete(const Job& job);

/// False if the largest process has nothing but RSS, so that there are no stacks worth comparing.
bool is_recorded(const Job& job);

/// What a person should be told first. A warning that several processes or ranks share comes once, and says
/// who has it.
std::vector<std::string> warnings(const Job& job);
/// The same for a run that has just ended.
std::vector<std::string> warnings(const capture::Run& run, std::span<const Process> processes);

}  // namespace memtally::analysis
