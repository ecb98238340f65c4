// The `coverage` objects of the JSON.
#include <string>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "report/json/json_support.hpp"

namespace memtally::report::json {

Json coverage_json(const analysis::Job& job) {
  const auto entry_of = [&](const analysis::Gap& gap) {
    return Json{{"capture", gap.file - job.files.data()},
                {"pid", gap.process != nullptr ? Json(gap.process->pid) : Json()},
                {"reason", gap_text(job, gap)},
                {"at_most_bytes", or_null(gap.at_most_bytes)}};
  };
  const analysis::Selection all(job);
  Json result;
  for (size_t index = 0; index < analysis::kEvidenceNames.size(); ++index) {
    const analysis::Coverage covered = coverage(all, static_cast<analysis::Evidence>(index));
    result[std::string(analysis::kEvidenceNames[index])] = {
        {"accuracy", analysis::kAccuracyNames[static_cast<size_t>(covered.accuracy)]},
        {"at_most_bytes", or_null(covered.at_most_bytes)},
        {"gaps", array_of(covered.gaps, entry_of)}};
  }
  result["early_ends"] = array_of(early_ends(all), entry_of);
  return result;
}

Json coverage_json(const analysis::Job& job, const analysis::Process& process) {
  using analysis::Evidence;
  Json result;
  for (const Evidence evidence : {Evidence::rss, Evidence::heap, Evidence::device}) {
    result[std::string(analysis::kEvidenceNames[static_cast<size_t>(evidence)])] =
        analysis::kAccuracyNames[static_cast<size_t>(accuracy(job.file_of(process).run, process, evidence))];
  }
  result["heap_gaps"] = process.heap_gaps;
  return result;
}

}  // namespace memtally::report::json
