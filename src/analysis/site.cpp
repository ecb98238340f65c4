#include "analysis/site.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/names.hpp"

namespace memtally::analysis {
namespace {

using capture::FrameKind;

/// "torch" for …/site-packages/torch/nn/__init__.py.
std::string_view package_of(std::string_view file) {
  size_t start = file.rfind("-packages/");
  if (start == std::string_view::npos) start = file.rfind("/python3");
  const std::string_view rest =
      start == std::string_view::npos ? base_name(file) : file.substr(file.find('/', start + 1) + 1);
  return rest.substr(0, rest.find_first_of("/."));
}

/// Sees the frames beneath the user's, from the innermost outwards, and keeps the one that says most.
class Callee {
 public:
  void see(const Symbol& symbol) {
    const bool python = symbol.kind == FrameKind::python;
    if (symbol.role == Role::marker) {
      marker_ = &symbol;
    } else if (symbol.role == Role::import) {
      importing_ = true;
      imported_ = module_body_;
    } else if (python && symbol.role == Role::library) {
      python_ = &symbol;
      if (symbol.function == "<module>") module_body_ = &symbol;
    } else if (symbol.role == Role::library || symbol.role == Role::standard) {
      native_ = &symbol;
    }
  }

  std::string text() const {
    if (marker_ != nullptr) return marker_->name;
    if (imported_ != nullptr) return fmt::format("import {}", package_of(imported_->file));
    if (importing_) return "import";
    if (python_ != nullptr) return fmt::format("{}: {}", package_of(python_->file), python_->function);
    return native_ != nullptr ? native_->function : "";
  }

 private:
  const Symbol* marker_ = nullptr;
  const Symbol* module_body_ = nullptr;
  const Symbol* imported_ = nullptr;
  const Symbol* python_ = nullptr;
  const Symbol* native_ = nullptr;
  bool importing_ = false;
};

/// The innermost `depth` frames that are `wanted`. Recursion shows once.
Site innermost(const Stacks& stacks, StackId stack, size_t depth, auto wanted) {
  Site site;
  Callee callee;
  stacks.walk_outwards(stack, [&](const Symbol& symbol) {
    if (!wanted(symbol)) {
      if (site.frames.empty()) callee.see(symbol);
    } else if (site.frames.empty() || site.frames.back() != &symbol) {
      site.frames.push_back(&symbol);
    }
    return site.frames.size() < depth;
  });
  if (!site.frames.empty()) site.via = callee.text();
  return site;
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

Site site_of(const Stacks& stacks, StackId stack, size_t depth) {
  Site site;
  if (depth == kAllFrames) {
    site.frames = stacks.frames(stack);
    std::ranges::reverse(site.frames);
    return site;
  }
  const auto found = [&](auto wanted) {
    site = innermost(stacks, stack, depth, wanted);
    return !site.frames.empty();
  };
  if (found([](const Symbol& s) { return s.role == Role::user; }) ||
      found([](const Symbol& s) { return s.role == Role::library && s.kind == FrameKind::python; }) ||
      found([](const Symbol& s) { return s.role == Role::library; }) ||
      found([](const Symbol& s) { return s.role != Role::allocator && s.role != Role::marker; }) ||
      found([](const Symbol&) { return true; })) {
    return site;
  }
  return {{&Stacks::unknown()}};
}

}  // namespace memtally::analysis
