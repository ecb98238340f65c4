#include "probe/hooks/heap/entry_points.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/loaded_module.hpp"
#include "unwind/module_list.hpp"
#include "wire/notice.hpp"

namespace memtally::probe {
namespace {

/// Every one of these functions takes at most five integers or pointers. The first is the block, if it takes
/// one.
struct EntryPoint {
  enum Kind : uint8_t {
    allocate,
    allocate_through_pointer,  ///< As posix_memalign.
    copy_text,
    release,
    resize,
    resize_in_place,  ///< Returns the block or null.
    resize_up_to,     ///< In place too, but returns the size that the block has now.
    open_heap,        ///< The blocks of such a heap can be freed all at once, unseen, so none is recorded.
  };
  const char* name;
  Kind kind;
  int8_t size = 0;    ///< Which argument is the size.
  int8_t count = -1;  ///< Which multiplies it, if any.
};

using enum EntryPoint::Kind;

// clang-format off
/// libc's own. While it serves malloc, the first nine are hooks already.
constexpr size_t kStandardEntryPoints = 9;
constexpr auto kLibcEntryPoints = std::to_array<EntryPoint>({
    {"malloc", allocate}, {"free", release}, {"calloc", allocate, 1, 0}, {"realloc", resize, 1},
    {"posix_memalign", allocate_through_pointer, 2}, {"aligned_alloc", allocate, 1}, {"memalign", allocate, 1},
    {"valloc", allocate}, {"pvalloc", allocate},
    {"__libc_malloc", allocate}, {"__libc_free", release}, {"__libc_calloc", allocate, 1, 0},
    {"__libc_realloc", resize, 1}, {"__libc_memalign", allocate, 1}, {"__libc_valloc", allocate},
    {"__libc_pvalloc", allocate}, {"free_sized", release}, {"free_aligned_sized", release}});

/// The first three identify the allocators that memtally knows.
constexpr size_t kKnownAllocators = 3;
constexpr auto kAllocatorEntryPoints = std::to_array<EntryPoint>({
    {"mallocx", allocate}, {"tc_malloc", allocate}, {"mi_malloc", allocate},

    {"__libc_malloc", allocate}, {"__libc_free", release}, {"__libc_calloc", allocate, 1, 0},
    {"__libc_realloc", resize, 1}, {"__libc_memalign", allocate, 1}, {"__libc_valloc", allocate},
    {"__libc_pvalloc", allocate}, {"free_sized", release}, {"free_aligned_sized", release}, {"cfree", release},

    {"rallocx", resize, 1}, {"xallocx", resize_up_to, 1}, {"dallocx", release}, {"sdallocx", release},

    {"tc_malloc_skip_new_handler", allocate}, {"tc_calloc", allocate, 1, 0}, {"tc_realloc", resize, 1},
    {"tc_memalign", allocate, 1}, {"tc_posix_memalign", allocate_through_pointer, 2}, {"tc_valloc", allocate},
    {"tc_pvalloc", allocate}, {"tc_free", release}, {"tc_free_sized", release}, {"tc_cfree", release},
    {"tc_new", allocate}, {"tc_new_nothrow", allocate}, {"tc_new_aligned", allocate},
    {"tc_new_aligned_nothrow", allocate}, {"tc_newarray", allocate}, {"tc_newarray_nothrow", allocate},
    {"tc_newarray_aligned", allocate}, {"tc_newarray_aligned_nothrow", allocate},
    {"tc_delete", release}, {"tc_delete_nothrow", release}, {"tc_delete_sized", release},
    {"tc_delete_aligned", release}, {"tc_delete_aligned_nothrow", release}, {"tc_delete_sized_aligned", release},
    {"tc_deletearray", release}, {"tc_deletearray_nothrow", release}, {"tc_deletearray_sized", release},
    {"tc_deletearray_aligned", release}, {"tc_deletearray_aligned_nothrow", release},
    {"tc_deletearray_sized_aligned", release},

    {"mi_zalloc", allocate}, {"mi_malloc_small", allocate}, {"mi_zalloc_small", allocate},
    {"mi_calloc", allocate, 1, 0}, {"mi_mallocn", allocate, 1, 0}, {"mi_malloc_aligned", allocate},
    {"mi_malloc_aligned_at", allocate}, {"mi_zalloc_aligned", allocate}, {"mi_zalloc_aligned_at", allocate},
    {"mi_calloc_aligned", allocate, 1, 0}, {"mi_calloc_aligned_at", allocate, 1, 0}, {"mi_memalign", allocate, 1},
    {"mi_aligned_alloc", allocate, 1}, {"mi_posix_memalign", allocate_through_pointer, 2}, {"mi_valloc", allocate},
    {"mi_pvalloc", allocate}, {"mi_new", allocate}, {"mi_new_nothrow", allocate}, {"mi_new_aligned", allocate},
    {"mi_new_aligned_nothrow", allocate}, {"mi_new_n", allocate, 1, 0},
    {"mi_strdup", copy_text}, {"mi_strndup", copy_text}, {"mi_realpath", copy_text},
    {"mi_realloc", resize, 1}, {"mi_reallocf", resize, 1}, {"reallocf", resize, 1}, {"mi_reallocn", resize, 2, 1},
    {"mi_reallocarray", resize, 2, 1}, {"mi_rezalloc", resize, 1}, {"mi_recalloc", resize, 2, 1},
    {"mi_realloc_aligned", resize, 1}, {"mi_realloc_aligned_at", resize, 1}, {"mi_rezalloc_aligned", resize, 1},
    {"mi_rezalloc_aligned_at", resize, 1}, {"mi_recalloc_aligned", resize, 2, 1},
    {"mi_recalloc_aligned_at", resize, 2, 1}, {"mi_aligned_recalloc", resize, 2, 1},
    {"mi_aligned_offset_recalloc", resize, 2, 1}, {"mi_new_realloc", resize, 1}, {"mi_new_reallocn", resize, 2, 1},
    {"mi_expand", resize_in_place, 1}, {"mi__expand", resize_in_place, 1},
    {"mi_free", release}, {"mi_cfree", release}, {"mi_free_size", release}, {"mi_free_aligned", release},
    {"mi_free_size_aligned", release},
    {"mi_heap_new", open_heap}, {"mi_heap_new_ex", open_heap}, {"mi_heap_new_in_arena", open_heap},
    {"mi_heap_get_default", open_heap}, {"mi_heap_get_backing", open_heap}});
// clang-format on

// The two tables are numbered as one.
constexpr size_t kEntryPointCount = kLibcEntryPoints.size() + kAllocatorEntryPoints.size();

const EntryPoint& entry_point(size_t index) {
  return index < kLibcEntryPoints.size() ? kLibcEntryPoints[index]
                                         : kAllocatorEntryPoints[index - kLibcEntryPoints.size()];
}

using EntryFunction = uintptr_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
constinit std::array<EntryFunction*, kEntryPointCount> real_entry_points{};

void report_unseen_heap() {
  static constinit std::atomic<uint32_t> reported_to;
  if (const uint32_t number = image_number(); reported_to.exchange(number) != number)
    send(wire::HeapGap{"it allocates from a heap of its own in mimalloc"});
}

[[gnu::noinline]] uintptr_t call_entry_point(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                                             size_t index) {
  const unwind::Registers caller = unwind::caller();
  const EntryPoint& entry = entry_point(index);
  const auto real = [=] { return reinterpret_cast<void*>(real_entry_points[index](a, b, c, d, e)); };
  const std::array arguments{a, b, c};
  const size_t bytes = array_bytes(entry.count < 0 ? 1 : arguments[entry.count], arguments[entry.size]);
  void* const block = reinterpret_cast<void*>(a);

  if (entry.kind == resize) return id_of(record_resize(block, bytes, caller, real));
  if (entry.kind == release && !skip_release(block)) record_release(block);
  if (entry.kind == open_heap) report_unseen_heap();
  void* const result = real();
  if (entry.kind == allocate && connection.takes_looks) erase_old_contents(result, 0, bytes);
  if (entry.kind == allocate && !skip_block(bytes)) record_allocation(result, bytes, caller);
  if (entry.kind == allocate_through_pointer && static_cast<int>(id_of(result)) == 0 && !skip_block(bytes))
    record_allocation(*static_cast<void**>(block), bytes, caller);
  // realpath may have been given the room for its result.
  if (entry.kind == copy_text && result && id_of(result) != b)
    record_allocation(result, std::strlen(static_cast<char*>(result)) + 1, caller);
  if ((entry.kind == resize_in_place && result) || (entry.kind == resize_up_to && id_of(result) >= bytes))
    record_resize(block, bytes, caller, [=] { return block; });
  return id_of(result);
}

/// The call must become a jump, so that call_entry_point's caller is the program.
template <size_t kIndex>
uintptr_t entry_point_hook(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) {
  return call_entry_point(a, b, c, d, e, kIndex);
}

constexpr auto kEntryPointHooks = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array{&entry_point_hook<kIndices>...};
}
(std::make_index_sequence<kEntryPointCount>());

/// Hooks those of the entry points from `first` up to `last` that the library has.
void hook_library(const unwind::Module& library, size_t first, size_t last) {
  const SymbolTable table(library);
  {
    const SymbolTable::Editor editor(table);
    for (size_t index = first; index < last; ++index) {
      real_entry_points[index] = reinterpret_cast<EntryFunction*>(table.address_of(entry_point(index).name));
      editor.redirect(entry_point(index).name, reinterpret_cast<uintptr_t>(kEntryPointHooks[index]));
    }
  }
  for (const link_map* map = unwind::first_module(); map; map = map->l_next) {
    const imports::LoadedModule module(unwind::module_of(*map));
    const bool is_library = map == library.map;
    module.for_each_import([&](const imports::LoadedModule::Import& import) {
      if (!library.contains(id_of(*import.slot))) return;
      for (size_t index = std::max(first, kStandardEntryPoints); index < last; ++index) {
        void* const real = reinterpret_cast<void*>(real_entry_points[index]);
        const bool is_candidate = is_library ? real && import.may_be_lazy : *import.slot == real;
        if (!is_candidate || std::strcmp(import.symbol, entry_point(index).name) != 0) continue;
        // What the allocator calls of its own is part of a call that is recorded already.
        module.rebind(import.slot, is_library ? real : reinterpret_cast<void*>(kEntryPointHooks[index]));
      }
    });
  }
}

}  // namespace

bool hook_entry_points() {
  const NextFunctions& next = resolved_next;
  const SymbolTable allocator(next.allocator);
  const bool is_known =
      std::ranges::any_of(std::span(kAllocatorEntryPoints).first(kKnownAllocators),
                          [&](const EntryPoint& entry) { return allocator.address_of(entry.name); });
  if (is_known) hook_library(next.allocator, kLibcEntryPoints.size(), kEntryPointCount);
  // Any other library with a malloc may be a wrapper that goes on to libc's, whose blocks would then count
  // twice.
  if (is_known || !next.allocator.map)
    hook_library(next.libc, is_known ? 0 : kStandardEntryPoints, kLibcEntryPoints.size());
  return is_known;
}

}  // namespace memtally::probe
