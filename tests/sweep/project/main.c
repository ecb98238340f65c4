// A small project for the build tools to work on.
#include <stdio.h>

long total(int count);

int main(void) { printf("%ld\n", total(1000)); }
