#include "analysis/stacks/stacks.hpp"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>

#include "analysis/stacks/source_lines.hpp"
#include "base/frame_tree.hpp"
#include "capture/sqlite/reader.hpp"

namespace memtally::analysis {

struct Stacks::Index {
  absl::flat_hash_map<std::string, Symbol*> symbols;
  absl::flat_hash_map<std::vector<const Symbol*>, base::FrameId> frames;
  base::FrameTree tree;
};

Stacks::Stacks() : index_(std::make_unique<Index>()) {}
Stacks::Stacks(Stacks&&) noexcept = default;
Stacks& Stacks::operator=(Stacks&&) noexcept = default;
Stacks::~Stacks() = default;

std::vector<base::FrameId> Stacks::add_frames(const capture::Capture& capture,
                                              std::span<const std::string> wrappers) {
  const Naming naming{capture.run.directory, capture.run.installed_paths, wrappers};
  std::string key;
  absl::flat_hash_map<std::string, std::shared_ptr<SourceLines>> sources;
  for (const capture::SourceFile& file : capture.run.sources)
    sources[file.path] = std::make_shared<SourceLines>(file, capture.run.directory);
  const auto intern = [&](const capture::Frame& frame, const capture::Location* location) {
    const auto module = static_cast<size_t>(frame.module);
    const std::string& path = capture.modules[module].path;
    key.clear();
    const auto add = [&](const auto& part) { fmt::format_to(std::back_inserter(key), "{}{}", part, '\0'); };
    add(static_cast<int>(frame.kind));
    add(path);
    if (location == nullptr || location->function.empty()) add(frame.offset);
    if (location != nullptr) {
      add(location->function);
      add(location->file);
      add(location->line);
    }
    const auto found = location != nullptr ? sources.find(location->file) : sources.end();
    const std::shared_ptr<SourceLines> source = found != sources.end() ? found->second : nullptr;
    Symbol*& symbol = index_->symbols[key];
    if (symbol == nullptr) {
      symbol = &symbols_.emplace_back(make_symbol(frame, location, path, naming));
      if (symbol->role == Role::user) symbol->source = source;
    } else if (symbol->source && source && source->fingerprint() != symbol->source->fingerprint()) {
      // Two ranks ran different versions of the file.
      symbol->source = nullptr;
    }
    return symbol;
  };

  const auto id_of = [&](const std::vector<const Symbol*>& symbols) {
    const auto [entry, is_new] =
        index_->frames.try_emplace(symbols, static_cast<base::FrameId>(frames_.size()));
    if (is_new) frames_.push_back(symbols);
    return entry->second;
  };

  std::vector<base::FrameId> ids;
  ids.reserve(capture.frames.size());
  std::vector<const Symbol*> symbols;
  for (const capture::Frame& frame : capture.frames) {
    symbols.clear();
    for (const capture::Location& location : frame.locations) symbols.push_back(intern(frame, &location));
    if (symbols.empty()) symbols.push_back(intern(frame, nullptr));
    ids.push_back(id_of(symbols));
  }

  // A function that ends in a tail call leaves no frame. It is put back in front of the one that it jumped
  // to.
  std::vector<base::FrameId> by_node(capture.nodes.size());
  for (size_t i = 1; i < by_node.size(); ++i) {
    const auto [parent, frame] = capture.nodes[i];
    by_node[i] = ids[index_of(frame)];
    if (parent == StackId::empty) continue;
    const capture::Frame& outer = capture.frames[index_of(capture.nodes[index_of(parent)].frame)];
    const capture::Frame& inner = capture.frames[index_of(frame)];
    if (!outer.callee || inner.kind != capture::FrameKind::native ||
        (inner.locations.empty() ? inner.module == outer.module
                                 : inner.locations[0].function == outer.callee->function)) {
      continue;
    }
    symbols = frames_[index_of(by_node[i])];
    symbols.insert(symbols.begin(), intern(outer, &*outer.callee));
    by_node[i] = id_of(symbols);
  }
  return by_node;
}

void Stacks::adopt(capture::Capture& capture, std::span<const std::string> wrappers) {
  const std::vector<base::FrameId> frames = add_frames(capture, wrappers);
  adopted_ = std::move(capture.nodes);
  for (size_t i = 1; i < adopted_.size(); ++i) adopted_[i].frame = frames[i];
}

void Stacks::merge(capture::Capture& capture, std::span<const std::string> wrappers) {
  const std::vector<base::FrameId> frames = add_frames(capture, wrappers);
  std::vector<StackId> ids(capture.nodes.size());
  for (size_t i = 1; i < ids.size(); ++i) {
    const base::StackNode& node = capture.nodes[i];
    ids[i] = index_->tree.child(ids[index_of(node.parent)], frames[i]);
  }
  for (capture::Process& process : capture.processes) {
    capture::for_each_stack(process, [&](StackId& stack) { stack = ids[index_of(stack)]; });
  }
}

const std::vector<base::StackNode>& Stacks::nodes() const {
  return adopted_.empty() ? index_->tree.nodes() : adopted_;
}

std::vector<const Symbol*> Stacks::frames(StackId stack) const {
  std::vector<const Symbol*> path;
  walk_outwards(stack, [&](const Symbol& symbol) {
    path.push_back(&symbol);
    return true;
  });
  if (path.empty()) path.push_back(&unknown());
  std::ranges::reverse(path);
  return path;
}

void Stacks::add_smaller() {
  const std::string name = "[smaller stacks]";
  const auto frame = static_cast<base::FrameId>(frames_.size());
  frames_.push_back({&symbols_.emplace_back(Symbol{capture::FrameKind::marker, Role::marker, name, name})});
  smaller_ = static_cast<StackId>(nodes().size());
  if (adopted_.empty()) {
    index_->tree.child(StackId::empty, frame);
  } else {
    adopted_.push_back({StackId::empty, frame});
  }
}

const Symbol& Stacks::unknown() {
  static const std::string name(capture::kUnknownMarker);
  static const Symbol symbol{capture::FrameKind::marker, Role::marker, name, name};
  return symbol;
}

}  // namespace memtally::analysis
