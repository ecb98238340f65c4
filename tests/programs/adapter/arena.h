// An allocator that carves blocks of up to 4 KiB out of one arena of 8 MiB, which it gets from malloc.
#pragma once

#include <stddef.h>

/// Null if the block is too large or the arena is full.
void* arena_alloc(size_t bytes);
void arena_free(void* block);
