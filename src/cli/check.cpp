// memtally check: budgets for CI.
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "cli/inputs.hpp"
#include "cli/output.hpp"

namespace memtally::cli {
namespace {

struct Limit {
  const char* option;
  analysis::ProcessMetric figure;
  const char* help;
};

constexpr std::array<Limit, 5> kLimits = {{
    {"--max-peak", analysis::ProcessMetric::peak, "The most that a process may have requested at once"},
    {"--max-rss", analysis::ProcessMetric::rss, "The most that a process may have had resident"},
    {"--max-leaked", analysis::ProcessMetric::leaked,
     "The most that a process may leave unfreed, suppressions aside"},
    {"--max-growth", analysis::ProcessMetric::growth,
     "The most that the growing stacks of any one heap may gain"},
    {"--max-device-peak", analysis::ProcessMetric::device_peak,
     "The most that a process may hold on one device"},
}};

std::vector<Option> check_options() {
  std::vector<Option> options;
  options.reserve(kLimits.size());
  for (const Limit& limit : kLimits) options.push_back({limit.option, "SIZE", limit.help});
  options.insert(
      options.end(),
      {{"--max-live", "SIZE", "The most that a process may hold at --to, or gain since --from"},
       {"--max-pss", "SIZE", "The most for all processes at once, counting shared pages once"},
       {.name = "--baseline",
        .value = "OLD",
        .help = "Peak, RSS, leaks, growth and device peak may not exceed this capture's. Repeat it for ranks",
        .repeats = true},
       {"--tolerance", "PERCENT", "By how much they may exceed the baseline's, by default 5%"},
       {.name = "--ignore-process",
        .value = "NAME",
        .help = "Leave out the processes of this program, such as a static helper. May be repeated",
        .repeats = true},
       heap_option(),
       suppressions_option(),
       no_default_suppressions_option()});
  return with_text_options(with_span_options(std::move(options)));
}

/// One line for standard error. The verdicts list every doubt.
std::string first_doubt(const analysis::Verdict& verdict) {
  const bool of_baseline = verdict.doubts.empty();
  const analysis::Gap& gap = of_baseline ? verdict.baseline_doubts[0] : verdict.doubts[0];
  return fmt::format("cannot vouch for '{}': {}{} {}", verdict.label, of_baseline ? "in the baseline, " : "",
                     gap.process != nullptr ? analysis::program_name(*gap.process) : gap.file->path,
                     gap.reason);
}

int check_captures(const Arguments& arguments) {
  analysis::Budgets budgets{.pss_limit = arguments.size("--max-pss"),
                            .suppressions = selected_suppressions(arguments),
                            .ignored = arguments.all("--ignore-process")};
  for (const Limit& limit : kLimits) {
    if (const auto bytes = arguments.size(limit.option)) budgets.limits[limit.figure] = *bytes;
  }
  refuse_in_span(arguments, "--max-leaked", "--max-live limits what a span leaves behind");
  refuse_in_span(arguments, "--max-growth", "--max-live limits what is gained in a span");
  refuse_in_span(arguments, "--max-pss", "--max-rss limits each process in a span");
  if (const auto bytes = arguments.size("--max-live")) {
    if (!selected_span(arguments))
      throw UsageError("--max-live needs --from or --to; for the end of the run, use --max-leaked");
    budgets.limits[analysis::ProcessMetric::leaked] = *bytes;
  }
  budgets.tolerance = arguments.share("--tolerance").value_or(budgets.tolerance);
  const std::vector<std::string> baseline_path = arguments.all("--baseline");
  if (baseline_path.empty() && arguments.has("--tolerance")) {
    throw UsageError("--tolerance applies to a baseline; add --baseline OLD");
  }
  if (baseline_path.empty() && budgets.limits.empty() && !budgets.pss_limit) {
    throw UsageError("there is nothing to check; give a budget such as --max-peak 2GiB, or --baseline OLD");
  }
  const report::TextOptions options = text_options(arguments);

  const analysis::Job job = load_for_sites(arguments.operands, arguments);
  const analysis::Job baseline =
      baseline_path.empty() ? analysis::Job() : load_for_sites(baseline_path, arguments);
  budgets.heap = selected_heap(job, arguments);
  if (!baseline_path.empty()) {
    selected_heap(baseline, arguments);
    budgets.baseline = &baseline;
  }
  const auto verdicts = check_budgets(job, budgets, options.extent.depth);
  write_output({}, [&](std::ostream& out) { report::write_verdicts(out, job, budgets, verdicts, options); });
  if (std::ranges::any_of(verdicts, &analysis::Verdict::broken)) return kBrokenBudget;
  const auto unknown = std::ranges::find_if(verdicts, &analysis::Verdict::unknown);
  if (unknown != verdicts.end()) throw std::runtime_error(first_doubt(*unknown));
  return 0;
}

const Registered kCheck({
    .name = "check",
    .summary = "Exit with status 1, and name the code responsible, if a budget is broken",
    .position = 40,
    .operands = {captures_operand()},
    .options = check_options(),
    .examples = {{"Fixed budgets", "memtally check run.db --max-rss 2GiB --max-growth 0"},
                 {"Little gained after the warm-up", "memtally check run.db --from step:10 --max-live 1MiB"},
                 {"No worse than the main branch", "memtally check run.db --baseline main.db --tolerance 5%"},
                 {"Although a static helper cannot be recorded",
                  "memtally check run.db --max-peak 1GiB --ignore-process ldconfig"},
                 {"No leaks but the known ones",
                  "memtally check run.db --max-leaked 0 --suppressions lsan.supp"}},
    .run = check_captures,
});

}  // namespace
}  // namespace memtally::cli
