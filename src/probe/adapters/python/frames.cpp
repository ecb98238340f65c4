// Walks the calling thread's Python frames. Only that thread changes them, so no GIL is needed.
#include <bit>

#include "probe/adapters/python/code_text.hpp"
#include "probe/adapters/python/interpreter.hpp"
#include "probe/adapters/python/locals.hpp"
#include "probe/runtime/adapters.hpp"
#include "probe/runtime/imports/field.hpp"
#include "unwind/hashes.hpp"
#include "wire/stack_folding.hpp"

namespace memtally::probe {
namespace python {
namespace {

using imports::field;

/// Values of a frame's owner. From kOwnedByC up, it is an entry frame on the C stack.
constexpr uint8_t kOwnedByGenerator = 1, kOwnedByC = 3;

const void* code_of(const Layout& layout, const void* frame) {
  constexpr uintptr_t kReferenceTags = 3;  // From 3.14 on.
  return reinterpret_cast<const void*>(field<uintptr_t>(frame, layout.frame.code) & ~kReferenceTags);
}

/// In two-byte units; negative before the first has run.
intptr_t instruction_of(const Layout& layout, const void* frame, const void* code) {
  if (layout.chain == FrameChain::objects) return field<int>(frame, layout.frame.instruction);
  const uint16_t* first = &field<uint16_t>(code, layout.code.size);
  // Without the GIL, each further thread runs a copy of its own.
  if (const int copy = layout.frame.bytecode_copy ? field<int>(frame, layout.frame.bytecode_copy) : 0)
    first = field<const uint16_t*>(field(code, layout.code.bytecode_copies), (1 + copy) * sizeof(void*));
  return field<const uint16_t*>(frame, layout.frame.instruction) - first;
}

/// Tracebacks leave out a frame that is still being set up, and the shims that never leave that state.
bool has_begun(const Layout& layout, const void* frame, const void* code, intptr_t instruction) {
  return layout.chain == FrameChain::objects ||
         instruction >= field<int>(code, layout.code.first_traceable) ||
         field<uint8_t>(frame, layout.frame.owner) == kOwnedByGenerator;
}

uint64_t key_of(const void* code, intptr_t instruction) {
  const uint64_t position = uint64_t{code_generation(code)} << 32 | static_cast<uint32_t>(instruction);
  const uint64_t mixed = reinterpret_cast<uintptr_t>(code) * 0xbf58476d1ce4e5b9;
  return (mixed ^ mixed >> 29) + position * 0x94d049bb133111eb;
}

/// The layout is a copy, which the stores to `frames` cannot change.
size_t walk(const Layout layout, const void* frame, const void* c_frame, std::span<PythonFrame> frames) {
  size_t count = 0, anchored = 0;
  const auto anchor_at = [&](const void* address) {
    for (; anchored < count; ++anchored) frames[anchored].anchor = reinterpret_cast<uintptr_t>(address);
  };
  for (; frame && anchored < frames.size(); frame = field(frame, layout.frame.previous)) {
    if (layout.chain == FrameChain::entry_frames && field<uint8_t>(frame, layout.frame.owner) >= kOwnedByC) {
      anchor_at(frame);
      continue;
    }
    const void* code = code_of(layout, frame);
    const intptr_t instruction = instruction_of(layout, frame, code);
    if (count < frames.size() && has_begun(layout, frame, code, instruction))
      frames[count++] = {key_of(code, instruction), 0, frame};

    if (layout.chain == FrameChain::entry_frames) continue;
    if (layout.chain == FrameChain::objects || field<bool>(frame, layout.frame.is_entry)) {
      // The last C frame is part of the thread's state, and is not on the stack.
      const void* outer = field(c_frame, layout.previous_c_frame);
      if (!outer) continue;
      anchor_at(c_frame);
      c_frame = outer;
    }
  }
  anchor_at(reinterpret_cast<const void*>(anchored ? frames[anchored - 1].anchor : 0));
  return count;
}

struct Innermost {
  const Layout* layout = nullptr;
  const void* frame = nullptr;  ///< Null if the thread runs no Python.
  const void* c_frame = nullptr;
};

[[gnu::always_inline]] inline Innermost find_innermost() {
  const Interpreter* python = interpreter();
  if (!python) return {};
  // Finalizing frees the states of threads that still run native code. It raises its flag first, so what was
  // read from a state is good if the flag is still down afterwards.
  const Layout& layout = python->layout;
  const void* thread = python->is_finalizing() ? nullptr : python->thread_state();
  if (!thread) return {};
  const void* c_frame = layout.thread.c_frame ? field(thread, layout.thread.c_frame) : thread;
  if (!c_frame || python->is_finalizing()) return {};
  const void* frame = field(layout.chain == FrameChain::objects ? thread : c_frame, layout.thread.frame);
  return python->is_finalizing() ? Innermost{} : Innermost{&layout, frame, c_frame};
}

/// Calls `visit` with each frame that runs Python code, innermost first, until it returns true.
void find_frame(auto visit) {
  auto [layout, frame, c_frame] = find_innermost();
  for (; frame; frame = field(frame, layout->frame.previous)) {
    const bool is_entry =
        layout->chain == FrameChain::entry_frames && field<uint8_t>(frame, layout->frame.owner) >= kOwnedByC;
    if (!is_entry && visit(frame)) return;
  }
}

[[gnu::noinline]] bool is_code_of(const void* code, const Function& function) {
  const uint64_t key = key_of(code, 0);
  if (function.known_code.load(std::memory_order_relaxed) == key) return true;
  const Layout& layout = adopted.layout;
  char scratch[512];
  const bool is_same =
      text_of(layout, field(code, layout.code.name), scratch) == function.name &&
      text_of(layout, field(code, layout.code.file), scratch).ends_with(function.file_ending);
  if (is_same) function.known_code.store(key, std::memory_order_relaxed);
  return is_same;
}

/// It is asked of every frame at each of PyTorch's operations, so the length of the name goes first.
[[gnu::always_inline]] inline bool is_frame_of(const void* frame, const Function& function) {
  const Layout& layout = adopted.layout;
  const void* code = code_of(layout, frame);
  const void* name = field(code, layout.code.name);
  return field<size_t>(name, layout.object_header + kTextLength) == function.name.size() &&
         is_code_of(code, function);
}

}  // namespace

bool runs(const void* frame, const Function& function) { return is_frame_of(frame, function); }

const void* innermost_frame_of(const Function& function) {
  const void* found = nullptr;
  find_frame([&](const void* frame) { return is_frame_of(frame, function) && (found = frame); });
  return found;
}

const void* outermost_frame_of(const Function& one, const Function& other, const void* last) {
  const void* found = nullptr;
  find_frame([&](const void* frame) {
    if (is_frame_of(frame, one) || is_frame_of(frame, other)) found = frame;
    return found && found == last;
  });
  return found;
}

const void* local_of(const void* frame, size_t index) {
  const int version = adopted.layout.minor_version;
  const size_t first = version == 10 ? 352 : version < 14 ? 72 : 80;
  constexpr uintptr_t kReferenceTags = 3;
  return reinterpret_cast<const void*>(field<uintptr_t>(frame, first + index * sizeof(void*)) &
                                       ~kReferenceTags);
}

}  // namespace python

PythonSummary summarise_python_frames() {
  using imports::field;
  const python::Innermost innermost = python::find_innermost();
  if (!innermost.frame) return {};
  // It takes every link of the chain as it stands, and so reads no code object.
  constexpr uint64_t kMaxLinks = 3 * kMaxPythonFrames;
  const python::Layout& layout = *innermost.layout;
  const uint64_t instruction_mask = layout.chain == python::FrameChain::objects ? UINT32_MAX : UINT64_MAX;
  unwind::PairHash hash(0);
  const void* frame = innermost.frame;
  for (uint64_t links = kMaxLinks; frame && links > 0; --links) {
    // From 3.11 on, a frame's callers lie just below it.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(frame) - 768));
    const void* code = python::code_of(layout, frame);
    const uint64_t instruction = field<uint64_t>(frame, layout.frame.instruction) & instruction_mask;
    hash.add(reinterpret_cast<uintptr_t>(code),
             instruction ^ std::rotl<uint64_t>(python::code_generation(code), 40));
    frame = field(frame, layout.frame.previous);
  }
  return {hash.value(), reinterpret_cast<uintptr_t>(innermost.c_frame)};
}

PythonPosition python_position() {
  const python::Innermost innermost = python::find_innermost();
  if (!innermost.frame) return {};
  return {python::adopted.thread_state(), innermost.c_frame, innermost.frame};
}

bool is_at(const PythonPosition& position) {
  using imports::field;
  if (!position.frame) return !python::find_innermost().frame;
  // While a frame lives, only finalizing can free its thread's state.
  if (python::adopted.is_finalizing()) return false;
  const python::Layout& layout = python::adopted.layout;
  if (layout.thread.c_frame && field(position.thread_state, layout.thread.c_frame) != position.c_frame)
    return false;
  const void* holder = layout.chain == python::FrameChain::objects ? position.thread_state : position.c_frame;
  return field(holder, layout.thread.frame) == position.frame;
}

/// Few requests of an import are further than this from a module's body, and those take the usual way.
constexpr int kMaxImportLinks = 48;

PythonImport find_python_import(std::span<char> scratch) {
  using imports::field;
  using wire::PythonOrigin;
  const auto [layout, innermost, c_frame] = python::find_innermost();
  const auto text = [&, layout = layout](const void* frame, size_t offset) {
    return python::text_of(*layout, field(python::code_of(*layout, frame), offset), scratch);
  };
  // The next frame that runs code of Python's own, from `frame` outwards.
  const auto real = [layout = layout](const void* frame) {
    while (frame && layout->chain == python::FrameChain::entry_frames &&
           field<uint8_t>(frame, layout->frame.owner) >= python::kOwnedByC) {
      frame = field(frame, layout->frame.previous);
    }
    return frame;
  };
  const auto caller = [&, layout = layout](const void* frame) {
    return real(field(frame, layout->frame.previous));
  };
  const auto origin = [&, layout = layout](const void* frame) {
    return wire::python_origin(text(frame, layout->code.file));
  };

  const void* body = real(innermost);
  for (int links = kMaxImportLinks / 2; body && links > 0; body = caller(body), --links) {
    if (text(body, layout->code.name) != "<module>" || origin(body) == PythonOrigin::generated) continue;
    if (origin(body) != PythonOrigin::library || !caller(body) ||
        origin(caller(body)) != PythonOrigin::import_machinery)
      break;
    for (const void* frame = real(innermost); frame != body; frame = caller(frame)) {
      if (origin(frame) == PythonOrigin::user) return {};
    }
    return {body, python::key_of(python::code_of(*layout, body), 0)};
  }
  return {};
}

bool is_in_python_import(PythonImport import) {
  auto [layout, frame, c_frame] = python::find_innermost();
  for (int links = kMaxImportLinks; frame && links > 0; --links) {
    if (frame == import.frame) return python::key_of(python::code_of(*layout, frame), 0) == import.key;
    frame = imports::field(frame, layout->frame.previous);
  }
  return false;
}

size_t read_python_frames(std::span<PythonFrame> frames) {
  const auto [layout, frame, c_frame] = python::find_innermost();
  return frame ? python::walk(*layout, frame, c_frame, frames) : 0;
}

PythonLocation locate_python_frame(const PythonFrame& frame, std::span<char> scratch) {
  using imports::field;
  const python::Layout& layout = python::interpreter()->layout;
  const void* code = python::code_of(layout, frame.handle);
  const size_t name_room = scratch.size() / 4;
  return {python::text_of(layout, field(code, layout.code.name), scratch.first(name_room)),
          python::text_of(layout, field(code, layout.code.file), scratch.subspan(name_room)),
          python::line_of(layout, code, python::instruction_of(layout, frame.handle, code))};
}

}  // namespace memtally::probe
