// What the self-checking OpenMP programs share.
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(c) \
  do { if (!(c)) { fprintf(stderr, "line %d: %s\n", __LINE__, #c); _Exit(1); } } while (0)

// The resident size of the process.
static inline long rss_kib(void) {
  long size, pages;
  FILE *f = fopen("/proc/self/statm", "r");
  CHECK(f && fscanf(f, "%ld %ld", &size, &pages) == 2);
  fclose(f);
  return pages * 4;
}
