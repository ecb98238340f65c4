#include <stdlib.h>

long total(int count) {
  int* numbers = calloc(count, sizeof *numbers);
  long sum = 0;
  for (int i = 0; i < count; i++) sum += numbers[i] + i;
  free(numbers);
  return sum;
}
