#include "cli/inputs.hpp"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <cstring>
#include <fstream>
#include <set>

#include "analysis/stacks/names.hpp"
#include "cli/output.hpp"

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

}  // namespace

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
    throw UsageError(
        fmt::format("the metric {} was not recorded for the heap {}; choose another, such as peak",
                    metric.name, selection.heap));
  }
  return {};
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
  analysis::LoadOptions options;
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

analysis::Job load_for_sites(std::span<const std::string> paths, const Arguments& arguments) {
  const bool looks_inside = arguments.has("--all-frames") || arguments.has("--no-default-suppressions");
  analysis::LoadOptions options = load_options(arguments);
  options.fold_imports = paths.size() > 1 && !looks_inside;
  return analysis::load_job(paths, options);
}

void refuse_together(const Arguments& arguments, const std::string& one, const std::string& other) {
  if (arguments.has(one) && arguments.has(other)) {
    throw UsageError(fmt::format("{} and {} do not go together; give one of them", one, other));
  }
}

}  // namespace memtally::cli
