#include "cli/inputs.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <set>

#include "analysis/memory/live.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/units.hpp"
#include "cli/output.hpp"
#include "cli/size.hpp"

namespace memtally::cli {
namespace {

std::string read_suppression_file(const std::string& path) {
  constexpr size_t kMaxBytes = 1 << 20;
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw UsageError(fmt::format("cannot read {}: {}; --suppressions takes a file of leak:PATTERN lines",
                                 path, std::strerror(errno)));
  }
  if (!file.eof())
    throw UsageError(
        fmt::format("{} is over 1 MiB; --suppressions takes a file of leak:PATTERN lines", path));
  text.resize(static_cast<size_t>(file.gcount()));
  return text;
}

/// "step:20", "step 20", "step=20", "20steps". Nothing unless the text has that word.
std::optional<std::string> without_step_word(const std::string& typed) {
  std::string text = absl::AsciiStrToLower(typed);
  const size_t word = text.find("step");
  if (word == std::string::npos) return {};
  const size_t end = word + (text.compare(word, 5, "steps") == 0 ? 5 : 4);
  return text.substr(0, word) + text.substr(std::min(text.find_first_not_of(":= ", end), text.size()));
}

}  // namespace

std::vector<Option> with_span_options(std::vector<Option> options) {
  options.push_back(
      {"--from", "MOMENT", "Only what was gained since this time or step, such as 90s or step:10"});
  options.push_back({"--to", "MOMENT", "What was live at this time or step, and not at the peak or the end"});
  return options;
}

std::optional<analysis::SpanRequest> selected_span(const Arguments& arguments) {
  std::optional<analysis::SpanRequest> span;
  for (const std::string option : {"--from", "--to"}) {
    const auto typed = arguments.text(option);
    if (!typed) continue;
    const auto steps = without_step_word(*typed);
    std::optional<uint64_t> position = steps ? parse_count(*steps) : std::nullopt;
    if (const auto seconds = parse_seconds(*typed)) position = std::llround(*seconds * 1e9);
    if (!position)
      throw UsageError(fmt::format("{}: '{}' is not a time or a step; write it like 2.5s, 10min or step:20",
                                   option, *typed));
    if (span && span->is_in_steps != steps.has_value())
      throw UsageError(
          "--from and --to must both be times, or both be steps, as in --from step:10 --to step:20");
    if (!span) span = analysis::SpanRequest{steps.has_value()};
    (option == "--from" ? span->from : span->to) = position;
  }
  return span;
}

void refuse_in_span(const Arguments& arguments, const std::string& option, std::string_view advice) {
  if (arguments.has(option) && selected_span(arguments))
    throw UsageError(
        fmt::format("{} is for the whole run, and does not go with --from or --to; {}", option, advice));
}

Operand captures_operand() {
  return {"FILE", "A capture. Several are the ranks of one job", Operand::Count::many};
}

Option heap_option() {
  return {"--heap", "NAME", "Ask about this heap, such as a pool or cuda:0, and not the host's"};
}

std::string selected_heap(const analysis::Job& job, const Arguments& arguments) {
  const auto asked = arguments.text("--heap");
  if (!asked) return "";
  const std::string typed(analysis::trimmed(*asked));
  std::set<std::string> names;
  for (const analysis::Process& process : job.processes) {
    for (const auto* heap : analysis::heaps_of(process)) names.insert(heap->name);
  }
  if (names.contains(*asked)) return *asked;
  if (const auto found = names.find(typed); found != names.end()) return *found;
  const auto is_alike = [&](const std::string& name) { return absl::EqualsIgnoreCase(name, typed); };
  if (std::ranges::count_if(names, is_alike) == 1) return *std::ranges::find_if(names, is_alike);
  constexpr ptrdiff_t kMaxListed = 20;
  const auto end = std::next(names.begin(), std::min(std::ssize(names), kMaxListed));
  throw UsageError(fmt::format(
      "{} has no heap named '{}'; its heaps are: {}{}", job.files.size() == 1 ? job.files[0].path : "the job",
      *asked, fmt::join(names.begin(), end, ", "), end == names.end() ? "" : ", and more in the view heaps"));
}

Option pid_option() { return {"--pid", "PID", "Only this process"}; }

analysis::Selection selected_processes(const analysis::Job& job, const Arguments& arguments) {
  analysis::Selection selection(job);
  selection.heap = selected_heap(job, arguments);
  if (const auto pid = arguments.count("--pid")) {
    std::erase_if(selection.processes, [&](const analysis::Process* process) {
      return static_cast<uint64_t>(process->pid) != *pid;
    });
    if (selection.processes.empty()) {
      throw UsageError(fmt::format("no process has pid {}; memtally report --rows 1000 lists them", *pid));
    }
    // Ranks in containers often have the same pid.
    const analysis::CaptureFile& first = job.file_of(*selection.processes.front());
    const analysis::CaptureFile& last = job.file_of(*selection.processes.back());
    if (&first != &last) {
      throw UsageError(
          fmt::format("both {} and {} have a process with pid {}; name only the capture that you mean",
                      first.path, last.path, *pid));
    }
  }
  if (arguments.has("--pid") && analysis::inside_span(selection).processes.empty()) {
    const uint64_t offset_ns = clock_offset_ns(job, *selection.processes[0]);
    throw UsageError(
        fmt::format("that process was not running during the span: it ran from {} to {} of the run",
                    analysis::duration_text(offset_ns + selection.processes.front()->start_ns),
                    analysis::duration_text(offset_ns + selection.processes.back()->end_ns)));
  }
  if (selection.is_of_host()) return selection;
  std::erase_if(selection.processes, [&](const analysis::Process* each) {
    return analysis::find_heap(*each, selection.heap) == nullptr;
  });
  if (selection.processes.empty())
    throw UsageError(fmt::format("that process has no heap named '{}'; leave out --pid", selection.heap));
  return selection;
}

Option metric_option(std::string help) {
  Option option{"--metric", "METRIC", std::move(help), 'm'};
  for (const auto& metric : analysis::kStackMetrics) option.choices.emplace_back(metric.name);
  return option;
}

std::optional<analysis::StackMetric> selected_metric(const analysis::Selection& selection,
                                                     const Arguments& arguments) {
  for (const auto& metric : analysis::kStackMetrics) {
    if (arguments.text("--metric") != metric.name) continue;
    if (has_metric(selection, metric.metric)) return metric.metric;
    if (selection.job.span) {
      throw UsageError(fmt::format(
          "the metric {} is for the whole run; with --from or --to the metric is live", metric.name));
    }
    throw UsageError(
        fmt::format("the metric {} was not recorded for the heap {}; choose another, such as peak",
                    metric.name, selection.heap));
  }
  return selection.job.span ? std::optional(analysis::StackMetric::live) : std::nullopt;
}

Option suppressions_option() {
  return {.name = "--suppressions",
          .value = "FILE",
          .help = "Leaks to leave out, as LeakSanitizer's leak:PATTERN lines. May be repeated",
          .repeats = true};
}

Option no_default_suppressions_option() {
  return {"--no-default-suppressions", "",
          "Count what the C and C++ runtimes and Python's imports keep as leaks"};
}

analysis::Suppressions selected_suppressions(const Arguments& arguments) {
  refuse_in_span(arguments, "--suppressions", "leave it out");
  analysis::Suppressions suppressions{.built_in = !arguments.has("--no-default-suppressions")};
  for (const std::string& path : arguments.all("--suppressions")) {
    const auto patterns = analysis::parse_suppressions(read_suppression_file(path), path);
    suppressions.patterns.insert(suppressions.patterns.end(), patterns.begin(), patterns.end());
  }
  return suppressions;
}

std::vector<Option> with_text_options(std::vector<Option> options) {
  options.push_back({"--rows", "N", "Show up to N rows of each table, however small", 'n'});
  options.push_back({"--frames", "N", "Tell stacks apart by N of your own frames, not 3"});
  options.push_back(
      {"--all-frames", "", "Show whole stacks, with library, interpreter and allocator frames"});
  options.push_back(
      {.name = "--fold",
       .value = "PATTERN",
       .help = "Show the callers of your own functions or files that match, as of a library. May be repeated",
       .repeats = true});
  return options;
}

analysis::LoadOptions load_options(const Arguments& arguments) {
  analysis::LoadOptions options{.span = selected_span(arguments)};
  for (const std::string& pattern : arguments.all("--fold")) {
    if (options.wrappers.emplace_back(analysis::trimmed(pattern)).empty())
      throw UsageError("--fold: an empty pattern would match all your code; name a function or a file");
  }
  return options;
}

report::TextOptions text_options(const Arguments& arguments) {
  refuse_together(arguments, "--frames", "--all-frames");
  for (const char* option : {"--rows", "--frames", "--all-frames"}) {
    if (arguments.has(option) && arguments.has("--html")) {
      throw UsageError(
          fmt::format("{} does not apply to --html, whose page has its own controls; leave it out", option));
    }
  }
  const size_t depth = arguments.count("--frames").value_or(analysis::kUsualDepth);
  if (depth == 0) throw UsageError("--frames: a stack needs a frame to show; give 1 or more");
  return {terminal_style(),
          {arguments.count("--rows"), arguments.has("--all-frames") ? analysis::kAllFrames : depth}};
}

analysis::Job load_for_sites(std::span<const std::string> paths, const Arguments& arguments,
                             bool reads_sources) {
  const bool looks_inside = arguments.has("--all-frames") || arguments.has("--no-default-suppressions");
  analysis::LoadOptions options = load_options(arguments);
  options.reads_sources = reads_sources;
  options.fold_imports = paths.size() > 1 && !looks_inside;
  return analysis::load_job(paths, options);
}

void refuse_together(const Arguments& arguments, const std::string& one, const std::string& other) {
  if (arguments.has(one) && arguments.has(other)) {
    throw UsageError(fmt::format("{} and {} do not go together; give one of them", one, other));
  }
}

}  // namespace memtally::cli
