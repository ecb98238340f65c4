// The page's timelines and flame graphs.
#pragma once

#include "report/html/page.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report::page {

// The most that one view may hold.
constexpr size_t kMaxTableRows = 500;
constexpr size_t kMaxFlameNodes = 6000;
constexpr size_t kMaxSpanStacks = 2000;

/// One for each metric that either side has. `before` is null unless two jobs are compared.
std::vector<Graph> graphs(analysis::FlameMaker& maker, const Selection& selection, const Selection* before,
                          size_t max_nodes);

std::vector<Chart> process_charts(const Subject& subject);
/// A line for each of the processes: its RSS, or what was live in its named heap.
std::vector<Chart> job_charts(Selection selection);
std::vector<Chart> compared_charts(const Selection& before, const Selection& after);

}  // namespace memtally::report::page
