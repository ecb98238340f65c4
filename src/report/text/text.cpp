// Which sections the text of `report` and `diff` has, and in what order.
#include "report/text/text.hpp"

#include <fmt/core.h>

#include <utility>

#include "analysis/endings.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/training/roles.hpp"
#include "analysis/work/devices.hpp"
#include "report/sections/training.hpp"
#include "report/text/draw_table.hpp"

namespace memtally::report {
namespace {

constexpr const char* kEstimatesNote = "Recorded with --sample: figures marked ~ are estimates.";

/// The text about one process, which borrows a section from another process where it has none of its own.
class TextReport {
 public:
  TextReport(TerminalWriter& terminal, const Subject& main) : terminal_(terminal), main_(main) {}

  void write(const analysis::Ranks& ranks, const std::vector<analysis::Finding>& findings) {
    const bool is_of_host = selection_.is_of_host();
    write_title();
    write_some(terminal_, "Warning: ", warnings(job_), main_.extent);
    write_findings(findings, true);
    draw(ranks_table(selection_, ranks, main_.extent));
    if (is_of_host) draw(rss_table(main_));
    if (is_of_host && main_.extent.rows) draw(files_table(main_));
    write_findings(findings, false);
    if (is_of_host) write_looks();
    draw(owners_table(main_));
    if (is_of_host) write_heaps_and_tensors();
    // A finding has said all that one row would.
    const Table growth = growth_table(main_, selection_);
    const bool is_told = std::ranges::count(findings, "growth", &analysis::Finding::id) > 0;
    if (!is_told || growth.rows.size() > 1 || main_.extent.wants_more()) draw(growth);
    // So has one about a refused request. Those that the program got over are only listed.
    const Table failures = failures_table(main_, selection_.each_heap(main_.process));
    const auto is_about_failure = [](const auto& each) { return each.id.starts_with("failed-"); };
    if (!failures.rows.empty() && std::ranges::none_of(findings, is_about_failure)) draw(failures);
    draw(leaks_table(main_));
    draw(churn_table(main_));
    if (is_of_host) write_work();
    write_processes();
    if (main_.extent.wants_more()) return;
    terminal_.gap();
    terminal_.line("More: --rows N, --frames N, --all-frames, --html FILE", Tone::faint);
  }

 private:
  void draw(const Table& table) { draw_section(terminal_, table); }

  void draw(Table table, const Subject& subject) {
    if (!table.title.empty() && &subject.process != &main_.process)
      table.title += " in " + process_label(job_, subject.process);
    draw(table);
  }

  /// The main process if `amount` is not zero for it, and otherwise the one for which it is highest.
  Subject subject_with(auto amount) const {
    const auto of = [&](const Process* each) { return amount(*each); };
    const Process* chosen =
        of(&main_.process) > 0 ? &main_.process : std::ranges::max(selection_.processes, {}, of);
    return {selection_, *chosen, main_.suppressions, main_.extent};
  }

  void write_title() {
    const Process& process = main_.process;
    const capture::Run& run = main_.run();
    const bool of_job = selection_.is_whole();
    terminal_.line(analysis::command_line(of_job && !run.command.empty() ? run.command : process.command),
                   Tone::strong);
    if (const size_t count = analysis::pid_count(job_.processes); of_job && count > 1) {
      const bool has_ranks = job_.files.size() > 1;
      const auto together = peak_pss_text(job_);
      terminal_.paragraph("", fmt::format("{}{}{}. Details are for {}; --pid shows another.",
                                          count_text(count, "process", "processes"),
                                          has_ranks ? " in " + count_text(job_.files.size(), "capture") : "",
                                          together ? fmt::format(", with a peak of {} together{}", *together,
                                                                 has_ranks ? " on a host" : "")
                                                   : "",
                                          process_label(job_, process)));
    }
    const Heap& heap = main_.heap();
    std::string figures = "peak RSS " + analysis::peak_rss_text(run, process);
    if (!heap.is_host()) {
      figures = fmt::format("heap {}{}{}", heap.name, heap.parent.empty() ? "" : ", inside " + heap.parent,
                            heap.device.empty() ? "" : ", on " + heap.device);
    }
    const bool is_short =
        accuracy(run, process, heap_evidence(main_.only())) == analysis::Accuracy::lower_bound;
    figures += !process.not_recorded.empty()
                   ? " · allocations not recorded"
                   : fmt::format(" · peak requested {}{}", is_short ? "at least " : "",
                                 main_.estimate(bytes_text(heap.totals.peak_bytes)));
    if (process.step_count > 0) figures += " · " + count_text(process.step_count, "step");
    // The times below count from the process's start, and those of --from and --to from the run's.
    constexpr uint64_t kLateStartNs = 500'000'000;
    const uint64_t start_ns = clock_offset_ns(job_, process) + process.start_ns;
    terminal_.paragraph(
        "", fmt::format(
                "{} · {} after {}{}", figures, ending_text(job_, process), main_.time_text(process.end_ns),
                start_ns < kLateStartNs ? "" : " · started " + duration_text(start_ns) + " into the run"));
    if (selection_.is_sampled())
      terminal_.paragraph(
          "", heap.is_sampled ? "Its blocks are sampled: figures marked ~ are estimates." : kEstimatesNote);
    if (!heap.has_history)
      terminal_.paragraph("", "Its growth was not recorded, since the capture is of format 1.");
  }

  void write_findings(const std::vector<analysis::Finding>& findings, bool urgent) {
    bool opened = false;
    for (const analysis::Finding& finding : findings) {
      if (finding.urgent != urgent) continue;
      if (!std::exchange(opened, true)) {
        const char* alarm = finding.id == "cut-off" ? "Cut off" : "Out of memory";
        terminal_.heading(urgent ? alarm : "Findings", "", urgent ? Tone::alarm : Tone::strong);
      }
      terminal_.paragraph("  • ", finding.evidence, urgent ? Tone::alarm : Tone::caution);
      terminal_.paragraph("    → ", finding.remedy, Tone::good);
    }
  }

  void write_looks() {
    const Subject subject = subject_with(
        [](const Process& each) { return each.looks.kept.empty() ? 0 : each.looks.kept[0].live_bytes; });
    for (const capture::Look& look : subject.process.looks.kept) draw(holders_table(subject, look), subject);
    if (const std::string text = no_look_text(main_.run(), main_.process); !text.empty()) {
      terminal_.gap();
      terminal_.paragraph("Note: ", text + ".", Tone::caution);
    }
  }

  void write_heaps_and_tensors() {
    const auto named_count = [&](const Process& each) {
      return main_.extent.wants_more() ? each.named_heaps.size() : analysis::distinct_heaps(each).size() - 1;
    };
    if (const Subject heaps = subject_with(named_count); named_count(heaps.process) > 0)
      draw(heaps_table(heaps), heaps);
    const Subject buffers = subject_with(
        [](const Process& each) { return each.buffers.at_peak.size() + each.buffers.pools.size(); });
    for (const capture::GpuMemory& gpu : buffers.process.gpus) draw(gpu_table(buffers, gpu), buffers);
    for (const capture::TensorRoles* roles : analysis::model_memories(buffers.process)) {
      draw(roles_table(*roles), buffers);
      draw(leading_modules_table(*roles, buffers.extent), buffers);
      if (!buffers.extent.wants_more()) break;
    }
    draw(tensors_table(buffers), buffers);
    draw(pools_table(buffers), buffers);
  }

  void write_work() {
    const Subject operations = subject_with([](const Process& each) { return each.operations.size(); });
    draw(operations_table(operations), operations);

    const Subject devices = subject_with(
        [](const Process& each) { return each.devices.size() + analysis::device_peak_bytes(each); });
    for (const capture::Device& device : devices.process.devices) {
      draw({"Device " + analysis::device_label(device)}, devices);
      terminal_.paragraph("  ", device_summary(device));
      const Devices one(&device, 1);
      for (const Table& table :
           {heap_sites_table(devices, analysis::heap_of(devices.process, device)), copies_table(devices, one),
            copiers_table(devices, device), kernels_table(devices, one), device_work_table(devices, one)}) {
        draw_rows(terminal_, table);
      }
    }
    Selection others = selection_;
    std::erase(others.processes, &devices.process);
    Table elsewhere = devices_table(devices, others);
    if (!elsewhere.title.empty()) elsewhere.title += " in other processes";
    draw(elsewhere);

    const Subject counters = subject_with([](const Process& each) { return each.counters.size(); });
    draw(counters_table(counters), counters);
  }

  void write_processes() {
    const analysis::CaptureFile& file = job_.file_of(main_.process);
    Selection together = selection_;
    std::erase_if(together.processes, [&](const Process* each) { return &job_.file_of(*each) != &file; });
    const bool only_execs = analysis::pid_count(job_.processes_of(file)) < 2;
    if (together.processes.size() < 2 || (only_execs && !main_.extent.wants_more())) return;
    const auto is_minor = [&](const Process* each) {
      return each->pid == main_.process.pid ||
             (each->peak_rss_bytes < main_.process.peak_rss_bytes / 10 && each->exit_status.value_or(0) == 0);
    };
    // The title has counted them.
    if (main_.extent.is_crowded && std::ranges::all_of(together.processes, is_minor)) return;

    Table table = processes_table(together, main_.extent);
    if (job_.files.size() > 1) table.title += " of " + file_label(file);
    if (const auto peak = analysis::peak_pss_text(file.run, job_.processes_of(file));
        peak && selection_.is_whole())
      table.note = fmt::format("a peak of {} together, counting shared pages once", *peak);
    draw(table);
  }

  TerminalWriter& terminal_;
  const Subject& main_;
  const Selection& selection_ = main_.selection;
  const Job& job_ = selection_.job;
};

/// Whether there are ranks, tensors, operations or devices to show.
bool is_crowded(const Selection& selection) {
  const auto has_work = [](const Process* each) {
    return each->buffers.at_peak.size() + each->operations.size() + each->devices.size() > 0;
  };
  return selection.is_of_host() &&
         (selection.job.files.size() > 1 || std::ranges::any_of(selection.processes, has_work));
}

}  // namespace

void write_some(TerminalWriter& terminal, const std::string& lead, std::span<const std::string> sentences,
                const Extent& extent) {
  const size_t shown = std::min(sentences.size(), std::max(extent.rows_or(0), kManyRows));
  for (const std::string& sentence : sentences.first(shown))
    terminal.paragraph(lead, sentence, Tone::caution);
  if (shown < sentences.size())
    terminal.paragraph(lead, fmt::format("{} more; --rows shows them", sentences.size() - shown),
                       Tone::caution);
}

void write_text(std::ostream& out, const Selection& selection, const analysis::Suppressions& suppressions,
                const TextOptions& options) {
  TerminalWriter terminal(out, options.style);
  const analysis::Ranks ranks =
      selection.is_whole() ? compare_ranks(selection, suppressions) : analysis::Ranks();
  const auto all_findings = findings(selection, ranks, suppressions);
  // The process that ran out of memory, or the rank that stands out, matters more than the largest.
  const Process* main = main_process(selection);
  if (!all_findings.empty() && (all_findings[0].urgent || ranks.standout) &&
      all_findings[0].process != nullptr)
    main = all_findings[0].process;
  if (main == nullptr) {
    terminal.line("No process was recorded.");
    return write_some(terminal, "Warning: ", warnings(selection.job), {kEveryRow});
  }
  Subject subject{selection, *main, suppressions, options.extent};
  subject.extent.is_crowded = !options.extent.wants_more() && is_crowded(selection);
  TextReport(terminal, subject).write(ranks, all_findings);
}

void write_look_text(std::ostream& out, const Selection& one, const capture::Look& look,
                     const TextOptions& options) {
  TerminalWriter terminal(out, options.style);
  terminal.line(process_label(one.job, *one.processes[0]), Tone::strong);
  draw_section(terminal, holders_table({one, *one.processes[0], {}, options.extent}, look));
}

void write_diff_text(std::ostream& out, const analysis::Diff& diff, const TextOptions& options) {
  TerminalWriter terminal(out, options.style);
  for (const std::string& span : diff.spans) terminal.paragraph("", span);
  if (diff.estimated) terminal.line(kEstimatesNote);
  write_some(terminal, "Warning: ", diff.warnings, {kEveryRow});
  for (const Table& table : diff_tables(diff, options.extent)) draw_section(terminal, table);
}

}  // namespace memtally::report
