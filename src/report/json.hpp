// The answers for scripts. docs/reports.md lists the keys; each stays for good, with its meaning.
#pragma once

#include <ostream>

#include "analysis/job.hpp"

namespace memtally::report {

/// The output is ASCII. Bytes that are not UTF-8 become U+FFFD.
void write_json(std::ostream& out, const analysis::Selection& selection);

}  // namespace memtally::report
