// What the scenario programs share. Each takes the name of a scenario as its first argument.
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))
#define MIB ((size_t)1 << 20)
#define SCENARIO(name) \
  if (strcmp(argv[1], #name) == 0) return name(argc > 2 ? atol(argv[2]) : 0), puts("ok") < 0

/// Keeps the compiler from removing the allocation, or from making it a tail call.
static inline void* keep(void* block) {
  __asm__ volatile("" : "+r"(block) : : "memory");
  return block;
}

static inline void* touch(void* block, size_t bytes) { return keep(memset(keep(block), 1, bytes)); }

static inline void* map_anonymous(size_t bytes, int flags) {
  return keep(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0));
}

static inline void run_threads(long count, void* (*work)(void*)) {
  pthread_t threads[count];
  for (long i = 0; i < count; ++i) {
    if (pthread_create(&threads[i], NULL, work, (void*)i) != 0) abort();
  }
  for (long i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}
