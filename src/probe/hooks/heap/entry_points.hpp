// The other names by which a program can reach its allocator: mallocx, tc_malloc, mi_free, __libc_malloc and
// their kin.
//
// The probe must not export them, since programs test for an allocator by looking for these very names. So it
// rebinds the imports that lead to them, and points the allocator's own symbol table at the hooks for the
// modules that come later. An allocator that does not serve malloc is left alone: its mappings are recorded
// instead.
#pragma once

namespace memtally::probe {

/// Call once the next functions are known. True if they are those of jemalloc, tcmalloc or mimalloc.
bool hook_entry_points();

}  // namespace memtally::probe
