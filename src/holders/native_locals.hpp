// The local variables of C, C++ and Rust functions, from their debug information.
#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>

#include "holders/dwarf_expression.hpp"
#include "holders/edges.hpp"
#include "symbols/debug_info.hpp"

namespace memtally::holders {

class NativeLocals {
 public:
  NativeLocals(const Scene& scene, Names& names) : scene_(scene), names_(names) {}

  /// Adds a root for each variable in those modules. Each function's have a stage of their own, the outermost
  /// function's first, so that an iterator does not take half of the container that it points into.
  void add_roots(const Thread& thread, absl::FunctionRef<bool(const Module&)> is_wanted,
                 std::vector<Root>& roots);

 private:
  struct EndCallFrames {
    void operator()(Dwarf_CFI* frames) const { dwarf_cfi_end(frames); }
  };
  struct Sources {
    std::unique_ptr<Dwarf_CFI, EndCallFrames> call_frames;
    symbols::ElfFile separate;
    std::optional<symbols::DebugInfo> debug;
  };

  Sources& sources_of(const Module& module);
  symbols::DebugInfo& debug_info_of(const Module& module);
  /// Sets the frame's address, and returns its caller.
  std::optional<NativeFrame> step(NativeFrame& frame);
  std::vector<Piece> locate(Dwarf_Die die, unsigned attribute, const NativeFrame& frame, uint64_t call) const;
  void add_variables(Dwarf_Die scope, const NativeFrame& frame, uint64_t call, Root root, int depth,
                     std::vector<Root>& roots);

  const Scene& scene_;
  Names& names_;
  absl::node_hash_map<const Module*, Sources> sources_;
  uint32_t last_stage_ = 0;
};

}  // namespace memtally::holders
