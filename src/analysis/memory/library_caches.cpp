#include "analysis/memory/library_caches.hpp"

#include "analysis/stacks/names.hpp"

namespace memtally::analysis {

const LibraryCache* cache_of(const Stacks& stacks, StackId stack) {
  static constexpr LibraryCache kOnnxArena{
      "ONNX Runtime's arena",
      "That arena keeps the most that any run has needed, and holds the outputs that are kept. Set "
      "enable_cpu_mem_arena = False in the session's options to give memory back after each run."};
  static constexpr LibraryCache kOneDnnKernels{
      "oneDNN's cache of kernels",
      "oneDNN compiles a kernel for each new shape, and keeps 1,024 of them. Pad inputs to fewer shapes, or "
      "bound the "
      "cache with ONEDNN_PRIMITIVE_CACHE_CAPACITY and LRU_CACHE_CAPACITY."};

  const LibraryCache* found = nullptr;
  bool is_in_onnx = false;
  stacks.walk_outwards(stack, [&](const Symbol& frame) {
    is_in_onnx |= contains(base_name(frame.module), "onnxruntime");
    // PyPI's build has no names, but whatever a run allocates there is the arena's.
    const bool is_run = frame.kind == capture::FrameKind::python && frame.function.starts_with("run") &&
                        contains(frame.file, "onnxruntime");
    if (is_in_onnx && (is_run || contains(frame.name, "BFCArena"))) found = &kOnnxArena;
    if (frame.name.starts_with("dnnl") &&
        (contains(frame.name, "create_primitive") || contains(frame.name, "primitive_create") ||
         contains(frame.name, "primitive_desc")))
      found = &kOneDnnKernels;
    return found == nullptr && frame.kind != capture::FrameKind::python;
  });
  return found;
}

}  // namespace memtally::analysis
