// The finding about growth. Its remedy follows from what grows.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/memory/growth_rule.hpp"
#include "analysis/memory/holders.hpp"
#include "analysis/memory/library_caches.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/stacks/names.hpp"

namespace memtally::analysis::rules {
namespace {

bool has_frame(const Job& job, StackId stack, auto is_wanted) {
  bool is_found = false;
  // Only what the innermost line of Python called is of interest.
  job.stacks.walk_outwards(stack, [&](const Symbol& frame) {
    is_found = is_wanted(frame);
    return !is_found && frame.kind != capture::FrameKind::python;
  });
  return is_found;
}

bool is_tensor_data(const Symbol& frame) { return frame.function.starts_with("c10::alloc_cpu"); }

/// Whether some stack of the host's heap with such a frame keeps rising, however little it holds.
bool has_rising_stack(const Process& process, auto is_wanted) {
  for (const capture::History* history : {&process.host.step_history, &process.host.time_history}) {
    for (const capture::History::Series& series : history->series) {
      if (is_wanted(series.stack) && find_rise(series.bytes, history->work_ns)) return true;
    }
  }
  return false;
}

std::string tensor_remedy(const Job& job, const Process& process, const Grower& grower) {
  const auto named = [&](StackId stack, std::initializer_list<std::string_view> parts) {
    return has_frame(job, stack, [&](const Symbol& frame) {
      return std::ranges::any_of(parts, [&](std::string_view part) { return contains(frame.name, part); });
    });
  };
  // Each node of a graph has a list of the nodes that come next.
  if (has_rising_stack(process, [&](StackId stack) {
        return named(stack, {"collect_next_edges", "SavedVariable"});
      })) {
    return "Their autograd graphs are kept too, so something holds a tensor that has gradients: keep its "
           ".item() or "
           ".detach().";
  }
  const auto is_slice = [&](StackId stack) {
    return named(stack, {"at::native::select", "at::native::slice", "at::native::narrow"});
  };
  // A slice that is then detached leaves only the alias, at the line that made both.
  const auto is_sliced_here = [&](StackId alias) {
    return std::ranges::any_of(process.host.stacks, [&](const capture::StackTotals& row) {
      return is_slice(row.stack) &&
             site_of(job.stacks, row.stack, 1).frames == site_of(job.stacks, alias, 1).frames;
    });
  };
  if (has_rising_stack(process, [&](StackId stack) {
        return is_slice(stack) || (named(stack, {"::detach", "::alias"}) && is_sliced_here(stack));
      })) {
    return "Slices are kept too, and a slice holds its whole tensor: keep its .clone().";
  }
  return grower.kind == capture::SeriesKind::rare
             ? ""
             : "Something keeps these tensors: drop them after use, or keep fewer.";
}

/// Names the part of RSS that has gained most of `bytes` since the first snapshot, if there is one.
std::string rising_part_text(const Process& process, uint64_t bytes) {
  for (const RssRow& row : rss_rows(process)) {
    const uint64_t before = process.snapshots.empty() ? 0 : process.snapshots[0][row.part];
    const bool is_unowned =
        row.part == capture::RssPart::heap_free || row.part == capture::RssPart::untracked;
    if (is_unowned && row.bytes > before + bytes / 2)
      return fmt::format(", in the part of RSS that is {}", row.label);
  }
  return "";
}

std::string measured_remedy(capture::SeriesKind kind) {
  switch (kind) {
    case capture::SeriesKind::filling:
      return "That line reserved a large block, whose pages become resident as they are first written. It "
             "stops when "
             "the block is full: make it smaller, or reuse its pages.";
    case capture::SeriesKind::thread_stacks:
      return "These are the stacks of threads that the line started. A thread keeps its stack until it has "
             "ended and "
             "is joined: join or detach each, or use a pool.";
    case capture::SeriesKind::segments:
      return "This is shared memory (/dev/shm, memfds or System V), which counts against a container's limit "
             "even "
             "while it is not mapped. Close and unlink each segment after use, and copy what must be kept.";
    case capture::SeriesKind::processes:
      return "The processes that the line starts pile up. End and join each after use, or reuse a pool of "
             "them.";
    case capture::SeriesKind::anonymous:
      return "No request explains it. Compare the parts of RSS over time (report --html): the allocator may "
             "be "
             "fragmenting, or something maps memory without the C library.";
    case capture::SeriesKind::arena:
      return "That allocator does not say which line asks for a block, or it keeps room that is no longer "
             "used. Look "
             "for results of its library that are kept, or for survivors among many freed objects.";
    default:
      return "";
  }
}

std::string growth_remedy(const Job& job, const Process& process, const Grower& grower) {
  if (std::string remedy = measured_remedy(grower.kind); !remedy.empty()) return remedy;
  if (const LibraryCache* cache = cache_of(job.stacks, grower.stack)) return std::string(cache->remedy);
  if (has_frame(job, grower.stack, is_tensor_data) || grower.heap->name.starts_with("torch")) {
    if (std::string remedy = tensor_remedy(job, process, grower); !remedy.empty()) return remedy;
  }
  uint64_t pinned = 0;
  for (const auto& [stack, bytes] : process.buffers.pinned)
    pinned += site_of(job.stacks, stack).frames == grower.site.frames ? bytes : 0;
  if (pinned > grower.bytes / 4)
    return "Only a slice of each of these arrays is kept, and it holds the whole: keep its .copy().";
  if (grower.kind == capture::SeriesKind::rare)
    return "Many lines each keep their result, as a notebook's cells do in Out. Drop the results that are no "
           "longer needed.";
  return "Something keeps what that code allocates: free it after use, or bound the list or cache that holds "
         "it.";
}

std::string holder_text(const Holding& holding) {
  switch (holding.kind) {
    case capture::HolderKind::held:
      return fmt::format(" It is {}held by {}.", holding.is_possible ? "possibly " : "", holding.title);
    case capture::HolderKind::lost:
      return " It is lost: nothing points to it.";
    case capture::HolderKind::cycle:
      return " It is in cycles that nothing else points to.";
    default:
      return " It has reference counts that nothing explains.";
  }
}

/// For memory that no variable holds.
std::string unheld_remedy(capture::HolderKind kind) {
  if (kind == capture::HolderKind::lost)
    return "Free each block before its last pointer is overwritten or goes out of scope.";
  if (kind == capture::HolderKind::cycle)
    return "Make one reference of each cycle weak, or clear it after use. In Python, gc.collect() also frees "
           "them.";
  return "Native code has taken references and not given them back: look for a missing Py_DECREF.";
}

}  // namespace

Found growth(const Selection& one, const Process& process, const Heap& heap) {
  const Job& job = one.job;
  const Growth total = total_growth(process, heap);
  if (total.bytes < kNotableGrowthBytes) return {};
  const Grower first = growers(one).front();
  const std::string share = first.bytes == total.bytes ? "all" : share_text(first.bytes, total.bytes);
  std::string source = fmt::format("{} from {}", share, first.site.text());
  if (first.site.frames[0]->is_arena()) {
    source = fmt::format("{} {}", share, first.site.head().substr(1, first.site.head().size() - 2));
  } else if (first.kind == capture::SeriesKind::anonymous) {
    source = fmt::format("{} of unknown origin{}", share, rising_part_text(process, first.bytes));
  } else if (const Symbol* caller = common_caller(job.stacks, process, heap);
             caller != nullptr && first.bytes < total.bytes - total.bytes / 20) {
    source = fmt::format("under {}; {} is from {}", caller->text(), share, first.site.head());
  }
  if (first.site.thread != nullptr) {
    source += first.site.thread->name == capture::kBorrowedMarker
                  ? ", on a pool thread that it was waiting for"
                  : ", in a thread that it started";
  }
  const std::optional<Holding> holder = holder_of(job, process, first.site, first.bytes);
  std::string remedy = holder && holder->kind != capture::HolderKind::held
                           ? unheld_remedy(holder->kind)
                           : growth_remedy(job, process, first);
  if (job.file_of(process).run.look_directory.empty() && measured_remedy(first.kind).empty() &&
      heap.device.empty())
    remedy += " memtally run --holders names the variable.";
  return Finding{"growth",
                 fmt::format("Memory{} keeps growing by {}{} ({} so far), {}.{}", where_text(heap),
                             first.site.is_estimate ? "about " : about(one), rate_text(total),
                             bytes_text(total.bytes), source, holder ? holder_text(*holder) : ""),
                 remedy, total.bytes};
}

}  // namespace memtally::analysis::rules
