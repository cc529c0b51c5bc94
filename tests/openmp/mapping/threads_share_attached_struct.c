// Concurrent regions that map one struct and its pointee always see the pointer attached.
// This reads the spec's "single atomic operation" as covering a construct's maps together.
#include "../../check.h"
int main(void) {
  int store[16] = {7};
  struct { int n; int *v; } s = {16, store};
  uintptr_t host = (uintptr_t)store;
#pragma omp parallel for num_threads(8)
  for (int i = 0; i < 150000; i++) {
    int ok = 0;
#pragma omp target map(to : s, s.v[0 : 16]) map(from : ok)
    ok = (uintptr_t)s.v != host && s.v[0] == 7;
    CHECK(ok);
  }
  CHECK(s.v == store && !omp_target_is_present(&s, 0) && !omp_target_is_present(store, 0));
}
