// The sections of a report on a span. A figure that is known only for the whole run is in none of them.
#pragma once

#include <string>
#include <vector>

#include "analysis/memory/live.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {

/// The process that gained most. Null if none was alive in the span.
const Process* main_process_in_span(const Selection& selection);

/// "at 3.50 s", "at step 20" or "at the end".
std::string span_end_text(const analysis::RunSpan& span);
/// Why the end of the run may not be the moment that the user means. Empty if there is no such sign.
std::string teardown_text(const Subject& subject, const analysis::HeapSpan& span);

// The first two are empty without --from.
Table gained_table(const Subject& subject, const analysis::HeapSpan& span);
Table given_back_table(const Subject& subject, const analysis::HeapSpan& span);
Table live_table(const Subject& subject, const analysis::HeapSpan& span);

/// Empty if the process has the host's heap alone.
Table span_heaps_table(const Subject& subject);
/// Empty for one process.
Table span_processes_table(const Selection& selection, const Extent& extent);

}  // namespace memtally::report
