// Built once with OpenMP and once with AddressSanitizer. An argument makes it read freed memory.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) long site_block(long bytes) {
  void* volatile block = malloc(bytes);
  free(block);
  return bytes;
}

int main(int argc, char** argv) {
  long total = 0;
#pragma omp parallel for num_threads(8) reduction(+ : total)
  for (int i = 0; i < 40000; ++i) total += site_block(100);
  printf("%ld\n", total);
  char* volatile freed = malloc(1);
  free(freed);
  return argc > 1 ? *freed + *argv[1] : 0;
}
