// memtally query: read-only SQL over a capture's views.
#include <unistd.h>

#include "cli/command.hpp"
#include "cli/output.hpp"
#include "report/text/rows.hpp"

namespace memtally::cli {
namespace {

int query_capture(const Arguments& arguments) {
  using report::RowFormat;
  const RowFormat text = isatty(STDOUT_FILENO) != 0 ? RowFormat::aligned : RowFormat::tabs;
  write_output({}, [&](std::ostream& out) {
    report::write_query(out, arguments.operands[0], arguments.operands[1],
                        arguments.has("--json") ? RowFormat::json : text, terminal_style());
  });
  return 0;
}

const Registered kQuery({
    .name = "query",
    .summary = "Run read-only SQL on a capture",
    .position = 50,
    .operands = {{"FILE", "A capture"},
                 {"SQL", "One SELECT. Its rows are aligned on a terminal, and otherwise separated by tabs"}},
    .options = {{"--json", "", "Write an array of objects"}},
    .examples = {{"The views that there are",
                  "memtally query run.db \"SELECT name FROM sqlite_master WHERE type = 'view'\""},
                 {"The stacks that allocate most often",
                  "memtally query run.db 'SELECT allocations, stack FROM stacks ORDER BY 1 DESC LIMIT 5'"}},
    .run = query_capture,
});

}  // namespace
}  // namespace memtally::cli
