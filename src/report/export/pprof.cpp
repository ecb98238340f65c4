#include "report/export/pprof.hpp"

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <protozero/pbf_writer.hpp>

#include "analysis/coverage.hpp"
#include "analysis/overview.hpp"
#include "report/gzip.hpp"
#include "report/printable.hpp"

namespace memtally::report {
namespace pprof {
namespace {

using analysis::StackMetric;
using analysis::Symbol;
using protozero::pbf_writer;

// Field numbers, message by message.
// clang-format off
namespace profile {
enum : uint32_t { sample_type = 1, sample, mapping, location, function, string_table, time_nanos = 9,
                  duration_nanos, comment = 13, default_sample_type };
}
namespace value_type { enum : uint32_t { type = 1, unit }; }
namespace sample { enum : uint32_t { location_id = 1, value, label }; }
namespace label { enum : uint32_t { key = 1, str }; }
namespace mapping {
enum : uint32_t { id = 1, filename = 5, has_functions = 7, has_filenames, has_line_numbers, has_inline_frames };
}
namespace location { enum : uint32_t { id = 1, mapping_id, line = 4 }; }
namespace line { enum : uint32_t { function_id = 1, number }; }
namespace function { enum : uint32_t { id = 1, name, filename = 4 }; }
// clang-format on

/// Fields may come in any order, so each string, function and location is written when it is first used.
class Profile {
 public:
  Profile(std::ostream& out, const analysis::Stacks& stacks)
      : gzip_(out), stacks_(stacks), located_(stacks.frame_count() + 1) {
    string_id("");
  }

  void add_sample_type(const analysis::StackMetricInfo& metric) {
    add_message(profile::sample_type, [&](pbf_writer& message) {
      message.add_uint64(value_type::type, string_id(metric.name));
      message.add_uint64(value_type::unit, string_id(unit_name(metric.unit)));
    });
  }

  void add_sample(analysis::StackId stack, std::span<const uint64_t> values, bool estimated) {
    std::vector<uint64_t> locations;
    for (const auto& nodes = stacks_.nodes(); stack != analysis::StackId::empty;) {
      const base::StackNode& node = nodes[index_of(stack)];
      locations.push_back(location_id(index_of(node.frame), stacks_.symbols_of(node.frame)));
      stack = node.parent;
    }
    if (locations.empty()) {
      locations.push_back(location_id(stacks_.frame_count(), {&analysis::Stacks::unknown()}));
    }
    add_message(profile::sample, [&](pbf_writer& message) {
      message.add_packed_uint64(sample::location_id, locations.begin(), locations.end());
      message.add_packed_uint64(sample::value, values.begin(), values.end());
      if (!estimated) return;
      pbf_writer mark(message, sample::label);
      mark.add_uint64(label::key, string_id("estimated"));
      mark.add_uint64(label::str, string_id("true"));
    });
  }

  /// pprof takes the first mapping for the program. The flags keep it from looking for the files.
  uint64_t mapping_id(const std::string& path) {
    return id_in(mappings_, path, profile::mapping, [&](pbf_writer& message) {
      message.add_uint64(mapping::filename, string_id(path));
      for (uint32_t flag = mapping::has_functions; flag <= mapping::has_inline_frames; ++flag) {
        message.add_bool(flag, true);
      }
    });
  }

  void add_number(uint32_t field, uint64_t number) { pbf_writer(pending_).add_uint64(field, number); }
  void add_text(uint32_t field, std::string_view text) { add_number(field, string_id(text)); }

  void finish() {
    gzip_.write(pending_);
    gzip_.finish();
  }

 private:
  void add_message(uint32_t field, auto fill) {
    std::string bytes;
    pbf_writer message(bytes);
    fill(message);
    pbf_writer(pending_).add_message(field, bytes);
    if (pending_.size() > (1 << 16)) gzip_.write(std::exchange(pending_, {}));
  }

  uint64_t id_in(auto& known, const auto& key, uint32_t field, auto fill) {
    static_assert(+mapping::id == +function::id);
    const auto [entry, is_new] = known.try_emplace(key, known.size() + 1);
    const uint64_t id = entry->second;
    if (is_new) {
      add_message(field, [&](pbf_writer& message) {
        message.add_uint64(function::id, id);
        fill(message);
      });
    }
    return id;
  }

  uint64_t string_id(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(std::string(text), strings_.size());
    if (is_new) pbf_writer(pending_).add_string(profile::string_table, printable(text));
    return entry->second;
  }

  /// It has no system name: given one, pprof would take "<module>" for a template's arguments and strip it.
  uint64_t function_id(const Symbol& symbol) {
    const std::string& name = symbol.kind == capture::FrameKind::python ? symbol.function : symbol.name;
    return id_in(functions_, std::pair(name, symbol.file), profile::function, [&](pbf_writer& message) {
      message.add_uint64(function::name, string_id(name));
      message.add_uint64(function::filename, string_id(symbol.file));
    });
  }

  uint64_t location_id(size_t frame, const std::vector<const Symbol*>& symbols) {
    if (located_[frame]) return frame + 1;
    located_[frame] = true;
    add_message(profile::location, [&](pbf_writer& message) {
      message.add_uint64(location::id, frame + 1);
      if (!symbols[0]->module.empty())
        message.add_uint64(location::mapping_id, mapping_id(symbols[0]->module));
      for (auto symbol = symbols.rbegin(); symbol != symbols.rend(); ++symbol) {
        pbf_writer entry(message, location::line);
        entry.add_uint64(line::function_id, function_id(**symbol));
        entry.add_uint64(line::number, (*symbol)->line);
      }
    });
    return frame + 1;
  }

  GzipWriter gzip_;
  const analysis::Stacks& stacks_;
  std::string pending_;
  std::vector<bool> located_;  ///< By frame; the last stands for the empty stack.
  absl::flat_hash_map<std::string, uint64_t> strings_;
  absl::flat_hash_map<std::string, uint64_t> mappings_;
  absl::flat_hash_map<std::pair<std::string, std::string>, uint64_t> functions_;
};

}  // namespace
}  // namespace pprof

void write_pprof(std::ostream& out, const analysis::Selection& selection,
                 std::optional<analysis::StackMetric> asked) {
  const analysis::Job& job = selection.job;
  pprof::Profile profile(out, job.stacks);
  if (const analysis::Process* main = analysis::main_process(selection)) {
    const capture::Run& run = job.file_of(*main).run;
    profile.mapping_id(main->executable);
    const auto span = job.span ? job.span->processes[static_cast<size_t>(main->id)] : analysis::ProcessSpan();
    const uint64_t end_ns = std::min(run.duration_ns, span.to_ns);
    profile.add_number(pprof::profile::time_nanos, run.start_unix_ns + span.from_ns);
    profile.add_number(pprof::profile::duration_nanos, end_ns - std::min(end_ns, span.from_ns));
  }
  for (const std::string& warning : warnings(job)) profile.add_text(pprof::profile::comment, warning);
  if (job.span) profile.add_text(pprof::profile::comment, span_text(*job.span));
  if (selection.is_sampled()) {
    profile.add_text(pprof::profile::comment, "recorded with --sample: figures of the heap are estimates");
  }
  profile.add_text(pprof::profile::default_sample_type,
                   info(asked.value_or(analysis::StackMetric::peak)).name);

  const auto metrics = asked ? std::vector{info(*asked)} : metrics_of(selection);
  absl::btree_map<std::pair<analysis::StackId, bool>, std::vector<uint64_t>> samples;
  for (size_t column = 0; column < metrics.size(); ++column) {
    profile.add_sample_type(metrics[column]);
    const bool estimated = is_estimate(selection, metrics[column].metric);
    for (const analysis::StackValue& entry : stack_values(selection, metrics[column].metric)) {
      samples.try_emplace({entry.stack, estimated}, metrics.size()).first->second[column] = entry.value;
    }
  }
  for (const auto& [key, values] : samples) profile.add_sample(key.first, values, key.second);
  profile.finish();
}

}  // namespace memtally::report
