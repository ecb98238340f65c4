// Sums an image one tile at a time. Its argument is the number of rows in a tile.
// docs/guides/ci-budget.md gives it a budget.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kWidth = 4096, kHeight = 8192, kPaletteBytes = 1024 };

// The palette lives as long as the process, and is never freed.
static unsigned char* load_palette(void) {
  unsigned char* palette = malloc(kPaletteBytes);
  if (!palette) abort();
  return memset(palette, 1, kPaletteBytes);
}

static long sum_tile(const unsigned char* palette, size_t rows) {
  unsigned char* tile = malloc(rows * kWidth);
  if (!tile) abort();
  memset(tile, 7, rows * kWidth);
  long sum = 0;
  for (size_t i = 0; i < rows * kWidth; ++i) sum += palette[tile[i]];
  free(tile);
  return sum;
}

int main(int argc, char** argv) {
  const int rows = argc == 2 ? atoi(argv[1]) : 0;
  if (rows <= 0 || kHeight % rows != 0) {
    fprintf(stderr, "usage: tiles ROWS, where ROWS divides %d\n", kHeight);
    return 2;
  }
  const unsigned char* palette = load_palette();
  long sum = 0;
  for (int row = 0; row < kHeight; row += rows) sum += sum_tile(palette, rows);
  printf("%ld\n", sum);
}
