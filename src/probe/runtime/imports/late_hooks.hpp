// Gives a probe that was loaded late the calls that the loader would have bound to a preloaded one.
//
// Slots that are bound already are rebound. The symbol tables of libc and of the allocator are pointed at the
// hooks, which steers the slots that are bound lazily and the modules that come later.
#pragma once

namespace memtally::probe::imports {

/// The loader's lock must be held. undo_patches reverses it.
void install_late_hooks();

}  // namespace memtally::probe::imports
