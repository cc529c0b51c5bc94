// Pooled memory is bounded when no size and no address ever repeats.
#include "../../check.h"
int main(void) {
  char *p = calloc(1, 16 << 20);
  memset(p, 1, 16 << 20);
  // Starting the device is not what is measured.
#pragma omp target
  {}
  long before = rss_kib();
  for (int i = 0; i < 200000; i++) {
#pragma omp target map(tofrom : p[64 * i : 1 + i % 50])
    p[64 * i]++;
  }
  CHECK(p[64 * 199999] == 2 && rss_kib() - before < 4096);
  for (int n = 1 << 20; n < 16 << 20; n += 200001) {
#pragma omp target map(to : p[0 : n])
    p[0]++;
  }
  CHECK(rss_kib() - before < 64 << 10);
}
