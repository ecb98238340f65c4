// memtally symbolize: names for a stripped program's frames, after the run.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <tuple>

#include "analysis/stacks/names.hpp"
#include "analysis/units.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "collect/stacks/late_names.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

using collect::LateNames;
using collect::ModuleNaming;

/// The file of another build that is named after the module, as "server.debug" is after "server".
const std::pair<std::string, std::string>* namesake_of(const ModuleNaming& outcome, const LateNames& names) {
  const std::string module(analysis::base_name(outcome.module.path));
  const auto found = std::ranges::find_if(names.other_builds, [&](const auto& file) {
    const std::string_view name = analysis::base_name(file.first);
    return name == module || name.starts_with(module + ".");
  });
  return found != names.other_builds.end() ? &*found : nullptr;
}

/// Why a module got no debug file.
std::string lack_text(const ModuleNaming& outcome, const LateNames& names, bool is_only_cause) {
  const std::string_view module = analysis::base_name(outcome.module.path);
  const std::string& wanted = outcome.module.build_id;
  if (wanted.empty()) {
    return fmt::format(
        "{} has no build id, so no debug file can be matched with it; link it with -Wl,--build-id", module);
  }
  if (outcome.has_match)
    return fmt::format("the file with the build id of {} is stripped too, or damaged; give its debug file",
                       module);
  const auto* other = namesake_of(outcome, names);
  if (other == nullptr && is_only_cause && names.other_builds.size() == 1) other = names.other_builds.data();
  if (other == nullptr)
    return fmt::format("no debug file has the build id of {}, which is {}", module, wanted);
  return fmt::format("{} is of another build, and is refused: its build id is {}, and that of {} is {}",
                     other->first, other->second.empty() ? "missing" : other->second, module, wanted);
}

/// Why nothing was named, for the module that the user most likely meant.
std::string failure_text(const std::string& path, const LateNames& names, bool has_places) {
  if (names.modules.empty()) return fmt::format("{} has no native frames to name", path);
  const ModuleNaming& meant = *std::ranges::max_element(names.modules, {}, [&](const ModuleNaming& each) {
    const bool lacks_names = each.unnamed > 0 && each.debug_file.empty();
    return std::tuple(each.has_match || namesake_of(each, names) != nullptr,
                      lacks_names && !analysis::is_shared_library(each.module.path), each.unnamed);
  });
  return fmt::format(
      "{} is unchanged: {}{}", path, lack_text(meant, names, true),
      has_places || names.has_asked_servers ? "" : "; give --symbols FOLDER, or set DEBUGINFOD_URLS");
}

/// Empty if nothing needs saying.
std::string outcome_text(const ModuleNaming& outcome, const LateNames& names) {
  const std::string_view module = analysis::base_name(outcome.module.path);
  if (outcome.renamed > 0) {
    return fmt::format("{}: named {} of {}, from {}", module, analysis::count_text(outcome.renamed),
                       analysis::count_text(outcome.frames, "frame"), outcome.debug_file);
  }
  if (outcome.unnamed == 0 || !outcome.debug_file.empty()) return "";
  return fmt::format("{}: {} without a name; {}", module, analysis::count_text(outcome.unnamed, "frame"),
                     lack_text(outcome, names, false));
}

int symbolize_capture(const Arguments& arguments) {
  const std::string& path = arguments.operands[0];
  const std::vector<std::string> places = arguments.all("--symbols");
  const LateNames names = collect::name_frames_late(path, places);
  for (const std::string& problem : names.problems)
    std::cerr << "memtally: warning: " + report::printable(problem) + "\n";

  const auto any = [&](auto holds) { return std::ranges::any_of(names.modules, holds); };
  const bool is_changed = any([](const ModuleNaming& each) { return each.renamed > 0; });
  // Asking again for names that the capture has is no error.
  const bool is_done = any([&](const ModuleNaming& each) {
    if (each.has_match) return each.unnamed == 0 || !each.debug_file.empty();
    return places.empty() && !analysis::is_shared_library(each.module.path) && each.unnamed == 0;
  });
  if (!is_changed && !is_done) throw UsageError(failure_text(path, names, !places.empty()));

  write_output({}, [&](std::ostream& out) {
    for (const ModuleNaming& outcome : names.modules) {
      if (const std::string text = outcome_text(outcome, names); !text.empty())
        out << report::printable(text) << '\n';
    }
    if (!is_changed) out << report::printable(path) << " is unchanged: it has these names already\n";
  });
  return 0;
}

const Registered kSymbolize({
    .name = "symbolize",
    .summary = "Name a stripped program's frames afterwards, from its debug files",
    .position = 45,
    .operands = {{"FILE", "The capture, which is replaced"}},
    .options = {{.name = "--symbols",
                 .value = "FOLDER",
                 .help =
                     "Debug files or unstripped builds, under any names and at any depth. May be repeated",
                 .repeats = true}},
    .examples = {{"From the debug files that the build kept",
                  "memtally symbolize run.db --symbols build/debug"},
                 {"From the debuginfod servers in DEBUGINFOD_URLS", "memtally symbolize run.db"}},
    .run = symbolize_capture,
});

}  // namespace
}  // namespace memtally::cli
