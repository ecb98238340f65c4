// A program that traps every floating-point exception, and checks that no flag is raised behind its back.
// build: -O2 -g {src} -o {out} -lm
// exit: 0
// expect: allocations site_block 100000
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline, noipa)) void site_block(void) {
  void* volatile block = malloc(1000);
  free(block);
}

int main(void) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_ALL_EXCEPT);
  for (int i = 0; i < 100000; i++) site_block();
  if (fetestexcept(FE_ALL_EXCEPT)) return 1;
  puts("ok");
}
