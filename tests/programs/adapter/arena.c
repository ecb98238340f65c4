#include "arena.h"

#include <stdlib.h>

typedef union Slot {
  union Slot* next_free;
  char bytes[4096];
} Slot;

enum { kSlots = 2048 };
static Slot* slots;
static Slot* first_free;
static size_t used;

void* arena_alloc(size_t bytes) {
  if (!slots) slots = malloc(kSlots * sizeof *slots);
  if (bytes > sizeof(Slot)) return NULL;
  if (!first_free) return used < kSlots ? &slots[used++] : NULL;
  Slot* slot = first_free;
  first_free = slot->next_free;
  return slot;
}

void arena_free(void* block) {
  Slot* slot = block;
  slot->next_free = first_free;
  first_free = slot;
}
