// The environment with which a recorded process starts another program.
//
// A process that has changed its user or its root may no longer be able to read the probe's file. The loader
// would then complain on the new program's stderr, so the probe takes itself out of LD_PRELOAD.
#pragma once

#include <cstddef>
#include <span>

namespace memtally::probe {

/// How many words `without_probe` needs. 0 if the environment can stay as it is.
size_t words_to_remove_probe(char* const* environment);
char* const* without_probe(char* const* environment, std::span<char*> room);

/// Calls `start` with the environment to use. A vfork child may call this, so the copy lies on the stack.
int with_child_environment(char* const* environment, auto start) {
  const size_t words = words_to_remove_probe(environment);
  if (words == 0) return start(environment);
  return start(
      without_probe(environment, {static_cast<char**>(__builtin_alloca(words * sizeof(char*))), words}));
}

}  // namespace memtally::probe
