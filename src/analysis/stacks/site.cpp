#include "analysis/stacks/site.hpp"

#include <absl/hash/hash.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "analysis/stacks/names.hpp"

namespace memtally::analysis {

/// A site is made of the frames of the highest rank that its stack has.
enum class Sites::Rank : uint8_t {
  none,
  wrapper,
  launcher,
  plumbing,
  library,
  python_library,
  start_up,
  user
};

/// Of the frames beneath a site's, the outermost of the highest kind says what it was doing.
enum class Sites::Callee : uint8_t { none, native, python_special, python, import, imported, marker };

namespace {

using capture::FrameKind;

/// "torch.nn.functional" for …/site-packages/torch/nn/functional.py.
std::string python_module_of(std::string_view file) {
  if (file.starts_with("<frozen ")) return std::string(file.substr(8, file.size() - 9));
  size_t start = file.rfind("-packages/");
  if (start == std::string_view::npos) start = file.rfind("/python3");
  file = start == std::string_view::npos ? base_name(file) : file.substr(file.find('/', start + 1) + 1);
  file = file.substr(0, file.rfind(".py"));
  std::string name(file.substr(0, file.rfind("/__init__")));
  std::ranges::replace(name, '/', '.');
  return name;
}

std::string package_of(std::string_view file) {
  const std::string module = python_module_of(file);
  return module.substr(0, module.find('.'));
}

const Symbol& python_start_up() {
  static const Symbol symbol{FrameKind::marker, Role::marker, "[Python's start-up]", "[Python's start-up]"};
  return symbol;
}

}  // namespace

std::string Site::place() const { return frames[0]->line != 0 ? frames[0]->place() : frames[0]->function; }

std::string Site::head() const { return frames[0]->text(); }

std::string Site::callers() const {
  std::string text;
  for (size_t i = 1; i < frames.size(); ++i) {
    const Symbol& frame = *frames[i];
    if (i > 1) text += " ← ";
    if (frame.line == 0) {
      text += frame.function;
    } else {
      text +=
          frame.file == frames[i - 1]->file ? fmt::format("{}:{}", frame.function, frame.line) : frame.text();
    }
  }
  return text;
}

std::string Site::text() const {
  return frames.size() > 1 ? fmt::format("{} ← {}", head(), callers()) : head();
}

Sites::Rank Sites::rank_of(const Symbol& symbol) {
  switch (symbol.role) {
    case Role::user:
      return Rank::user;
    case Role::library:
      return symbol.kind == FrameKind::python ? Rank::python_library : Rank::library;
    case Role::allocator:
    case Role::marker:
      return Rank::wrapper;
    case Role::startup:
      return Rank::launcher;
    default:
      return symbol.starts_python() ? Rank::start_up : Rank::plumbing;
  }
}

Sites::Callee Sites::kind_of_callee(const Symbol& symbol, Callee so_far) {
  if (symbol.role == Role::marker) return symbol.is_fold() ? Callee::none : Callee::marker;
  if (symbol.role == Role::import) return Callee::import;
  if (symbol.role != Role::library && symbol.role != Role::standard) return Callee::none;
  if (symbol.kind != FrameKind::python) return Callee::native;
  if (so_far == Callee::import && symbol.function == "<module>") return Callee::imported;
  // The user did not call a private function or a decorator's wrapper by name.
  const auto has = [&](std::string_view part) { return contains(symbol.function, part); };
  const bool is_hidden = symbol.function.starts_with('_') || symbol.function.starts_with('<') ||
                         symbol.function == "inner" || symbol.function == "inner_f" ||
                         symbol.function == "cache_miss" ||
                         std::ranges::any_of(std::array{"wrap", "decorat", "reraise_", "error_handler"}, has);
  return is_hidden ? Callee::python_special : Callee::python;
}

std::string Sites::callee_text(const Step& step) {
  if (step.callee_kind == Callee::none) return "";
  const Symbol& callee = *step.callee;
  if (step.callee_kind == Callee::import) return "import";
  if (step.callee_kind == Callee::imported) return "import " + python_module_of(callee.file);
  if (callee.kind == FrameKind::python) {
    if (step.callee_kind == Callee::python_special && !callee.function.starts_with("__"))
      return package_of(callee.file);
    // Every layer has a `forward`, and every optimizer a `step`: their files tell them apart.
    const bool is_common = callee.function == "forward" || callee.function == "step";
    const std::string_view file = base_name(callee.file);
    return fmt::format("{}.{}{}", package_of(callee.file),
                       is_common ? file.substr(0, file.find('.') + 1) : "", callee.function);
  }
  return contains(callee.module, "-packages/") && !contains(callee.function, "::")
             ? fmt::format("{} ({})", callee.function, package_of(callee.module))
             : callee.function;
}

std::string Sites::via_text(const Step& step) {
  std::string callee = callee_text(step);
  if (step.thread == nullptr) return callee;
  if (step.thread->name == capture::kBorrowedMarker) return "[borrowed] " + callee;
  // What the line called in order to start a thread says nothing about that thread.
  return step.callee_kind == Callee::marker ? "[its thread] " + callee : step.thread->name;
}

Sites::Id Sites::descend(Id from, const Symbol& symbol) {
  Step step = steps_[from];
  if (step.frame != nullptr && (symbol.joins_threads() || symbol.is_small_objects())) {
    if (symbol.joins_threads()) step.thread = &symbol;
    step.is_estimate = symbol.is_small_objects();
    // An import's objects are the import's.
    const bool is_import = step.callee_kind == Callee::import || step.callee_kind == Callee::imported ||
                           step.rank == Rank::start_up;
    if (step.is_estimate && !is_import)
      std::tie(step.callee, step.callee_kind) = std::pair(&symbol, Callee::marker);
    step.key = 0;
    steps_.push_back(step);
    return static_cast<Id>(steps_.size() - 1);
  }
  // Generated code has no line to look at, so the line that led to it answers for it.
  if (symbol.is_generated() && step.rank == Rank::user && !step.frame->is_generated()) return from;
  const Rank rank = rank_of(symbol);
  if (rank > step.rank) {
    step = {.frame = rank == Rank::start_up ? &python_start_up() : &symbol, .rank = rank};
  } else if (rank == step.rank) {
    // Recursion shows once.
    const bool recurs = symbol.display_hash == step.frame->display_hash || rank == Rank::start_up;
    if (recurs && step.callee == nullptr) return from;
    step = {.frame = recurs ? step.frame : &symbol, .caller = recurs ? step.caller : from, .rank = rank};
  } else {
    const Callee kind = kind_of_callee(symbol, step.callee_kind);
    if (kind <= step.callee_kind || step.rank == Rank::start_up ||
        (step.thread != nullptr && kind != Callee::marker))
      return from;
    step.callee = &symbol;
    step.callee_kind = kind;
    step.key = 0;
  }
  steps_.push_back(step);
  return static_cast<Id>(steps_.size() - 1);
}

Sites::Id Sites::find(StackId stack) {
  const auto& nodes = stacks_.nodes();
  ids_.resize(nodes.size());
  for (; stack != StackId::empty && ids_[index_of(stack)] == 0; stack = nodes[index_of(stack)].parent) {
    pending_.push_back(stack);
  }
  Id id = ids_[index_of(stack)];
  for (; !pending_.empty(); pending_.pop_back()) {
    const size_t node = index_of(pending_.back());
    for (const Symbol* symbol : stacks_.symbols_of(nodes[node].frame)) id = descend(id, *symbol);
    ids_[node] = id;
  }
  return id;
}

uint64_t Sites::key(StackId stack) {
  if (depth_ == kAllFrames) return index_of(stack);
  Id id = find(stack);
  uint64_t& key = steps_[id].key;
  if (key != 0) return key;
  key = absl::HashOf(via_text(steps_[id]));
  for (size_t left = depth_; id != 0 && left > 0; id = steps_[id].caller, --left) {
    key = absl::HashOf(key, steps_[id].frame->display_hash);
  }
  return key;
}

Site Sites::site(StackId stack) {
  return depth_ == kAllFrames ? site_of(stacks_, stack, depth_) : site_at(find(stack));
}

Site Sites::site_at(Id id) const {
  Site site{.via = via_text(steps_[id]), .is_estimate = steps_[id].is_estimate, .thread = steps_[id].thread};
  site.frames.reserve(kUsualDepth);
  for (; id != 0 && site.frames.size() < depth_; id = steps_[id].caller)
    site.frames.push_back(steps_[id].frame);
  if (site.frames.empty()) site.frames.push_back(&Stacks::unknown());
  return site;
}

Site site_of(const Stacks& stacks, StackId stack, size_t depth) {
  const std::vector<const Symbol*> frames = stacks.frames(stack);
  if (depth == kAllFrames) return {{frames.rbegin(), frames.rend()}, "", frames.back()->is_small_objects()};
  Sites sites(stacks, depth);
  Sites::Id id = 0;
  for (const Symbol* symbol : frames) id = sites.descend(id, *symbol);
  return sites.site_at(id);
}

}  // namespace memtally::analysis
