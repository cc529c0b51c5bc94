// Storage is released when its count reaches zero, so 150000 regions do not grow the process.
#include "../../check.h"
int main(void) {
  int store[16] = {0};
  struct { int n; int *v; } s = {16, store};
  long before = 0;
  for (int i = 0; i < 150000; i++) {
    if (i == 1000) before = rss_kib();
#pragma omp target map(tofrom : s, s.v[0 : 16])
    s.v[0]++;
  }
  CHECK(store[0] == 150000 && rss_kib() - before < 2048);
}
