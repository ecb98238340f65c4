// Where each release of CPython keeps what a stack needs: byte offsets, the same for all its patch releases.
#pragma once

#include <array>
#include <cstdint>

namespace memtally::probe::python {

enum class FrameChain : uint8_t {
  objects,       ///< 3.10: frame objects, each with a C frame of its own.
  entry_flags,   ///< 3.11: the frame that a C frame began with is flagged.
  entry_frames,  ///< From 3.12: each C frame links a frame of its own into the chain.
};

struct Layout {
  uint8_t minor_version;
  FrameChain chain;
  uint8_t object_header;  ///< The size of PyObject, which is larger without the GIL.
  struct {
    uint8_t c_frame;  ///< 0 if it has none.
    uint8_t frame;    ///< From 3.11 on, within the C frame if there is one.
  } thread;
  uint8_t previous_c_frame;
  struct {
    uint8_t previous, code, instruction, owner, is_entry, bytecode_copy;
  } frame;
  struct {
    uint8_t size;  ///< From 3.11 on, the bytecode follows.
    uint8_t file, name, first_line, line_table, first_traceable, bytecode_copies;
  } code;
  struct {
    uint8_t ascii_size, compact_size, kind_bit;
  } text;
  /// Where the flag lies that is set while the cycle collector runs. Up to 3.12, `state` is the offset of the
  /// collector's state in the interpreter's, and `flag` is within that. Later releases publish those two
  /// offsets at the start of _PyRuntime, and these say where.
  struct {
    uint16_t state, flag;
  } collector;
};

// clang-format off
inline constexpr std::array kLayouts = {
    //                                   head  thread    prev  frame                      code                                text         collector
    Layout{10, FrameChain::objects,      16,   {48, 24}, 8,    {24, 32, 96, 0,  0,  0},   {176, 104, 112, 40, 120, 0,   0},   {48, 72, 2}, {616, 200}},
    Layout{11, FrameChain::entry_flags,  16,   {56, 8},  16,   {48, 32, 56, 69, 68, 0},   {184, 112, 120, 72, 136, 168, 0},   {48, 72, 2}, {648, 200}},
    Layout{12, FrameChain::entry_frames, 16,   {56, 0},  0,    {8,  0,  56, 70, 0,  0},   {192, 112, 120, 68, 136, 176, 0},   {40, 56, 2}, {112, 200}},
    Layout{13, FrameChain::entry_frames, 16,   {0,  72}, 0,    {8,  0,  56, 70, 0,  0},   {200, 112, 120, 68, 136, 184, 0},   {40, 56, 2}, {80, 576}},
    Layout{13, FrameChain::entry_frames, 32,   {0,  72}, 0,    {8,  0,  56, 70, 0,  0},   {216, 128, 136, 84, 152, 200, 0},   {56, 72, 2}, {80, 576}},
    Layout{14, FrameChain::entry_frames, 16,   {0,  72}, 0,    {8,  0,  56, 74, 0,  0},   {208, 112, 120, 68, 136, 192, 0},   {40, 56, 2}, {88, 656}},
    Layout{14, FrameChain::entry_frames, 32,   {0,  72}, 0,    {8,  0,  56, 78, 0,  72},  {232, 128, 136, 84, 152, 208, 224}, {56, 72, 8}, {88, 656}},
    Layout{15, FrameChain::entry_frames, 16,   {0,  72}, 0,    {8,  0,  56, 74, 0,  0},   {208, 112, 120, 68, 136, 192, 0},   {40, 56, 2}, {88, 760}},
};
// clang-format on

/// Offsets from the end of the object header, which no release has changed.
constexpr unsigned kTypeName = 8, kTypeBasicSize = 16, kTypeDealloc = 32, kTypeFlags = 152, kTypeAlloc = 288;
constexpr unsigned kBytesSize = 0, kBytesData = 16, kTextLength = 0, kTextState = 16;

}  // namespace memtally::probe::python
