// Where CPython keeps the references in its objects: byte offsets for 64-bit builds with the GIL.
#pragma once

#include <array>
#include <cstdint>

namespace memtally::holders::python {

struct Layout {
  uint8_t minor_version;
  uint16_t cached_keys;  ///< In a heap type.
  uint8_t tuple_items;
  struct {
    uint8_t ascii, compact;
  } text;  ///< Where the characters begin.
  struct {
    uint8_t names, file, name, stack_size;
  } code;
  struct {
    uint8_t previous, code, globals, locals, stack_top, owner;
    uint16_t slots;
  } frame;
  struct {
    uint8_t frame, state;
  } generator;
  struct {
    uint8_t c_frame;  ///< 0 if it has none.
    uint8_t frame;    ///< Within the C frame, if there is one.
  } thread;
};

// clang-format off
inline constexpr std::array kLayouts = {
    //         keys tuple text      code                frame                             generator thread
    Layout{10, 872, 24,   {48, 72}, {64, 104, 112, 32}, {24, 32, 48, 56, 80, 0,  352},    {16, 0},  {0,  24}},
    Layout{11, 872, 24,   {48, 72}, {32, 112, 120, 68}, {48, 32, 8,  24, 64, 69, 72},     {80, 75}, {56, 8}},
    Layout{12, 880, 24,   {40, 56}, {32, 112, 120, 64}, {8,  0,  24, 40, 64, 70, 72},     {72, 67}, {56, 0}},
    Layout{13, 880, 24,   {40, 56}, {32, 112, 120, 64}, {8,  0,  24, 40, 64, 70, 72},     {72, 67}, {0,  72}},
    Layout{14, 880, 32,   {40, 56}, {32, 112, 120, 64}, {8,  0,  24, 40, 64, 74, 80},     {72, 67}, {0,  72}},
};
// clang-format on

// These are the same in all of those versions.
constexpr uint64_t kHeaderBytes = 16, kType = 8, kSize = 16;
constexpr uint64_t kTypeName = 24, kTypeBasicSize = 32, kTypeItemSize = 40, kTypeFlags = 168,
                   kTypeWeakList = 208, kTypeMembers = 240, kTypeBase = 256, kTypeDict = 264,
                   kTypeDictOffset = 288;
constexpr uint64_t kInlineValuesFlag = 1 << 2, kManagedWeakListFlag = 1 << 3, kManagedDictFlag = 1 << 4,
                   kHeapTypeFlag = 1 << 9, kCollectedFlag = 1 << 14, kMetaclassFlag = uint64_t{1} << 31;
constexpr uint64_t kFunctionCode = 48, kFunctionClosure = 72, kCellContents = 16, kModuleDict = 16;

}  // namespace memtally::holders::python
