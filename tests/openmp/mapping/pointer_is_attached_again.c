// A mapped pointer follows each new pointee, and copies in both directions leave it alone.
#include "../../check.h"
int main(void) {
  int first[2] = {1}, second[2] = {2}, seen = 0;
  struct { int before; int *p; int after; } s = {0, first, 0};
#pragma omp target enter data map(to : s)
  for (int round = 1; round <= 2; round++, s.p = second) {
    int *host = s.p;
#pragma omp target enter data map(to : s.p[0 : 2])
    s.before = 10 * round, host[0] = -1;
#pragma omp target update to(s)
#pragma omp target map(from : seen)
    seen = s.p[0], s.after = s.before;
#pragma omp target update from(s)
    CHECK(seen == round && s.p == host && s.after == 10 * round);
#pragma omp target exit data map(release : s.p[0 : 2])
  }
#pragma omp target exit data map(from : s)
  CHECK(s.p == second && !omp_target_is_present(&s, 0) && !omp_target_is_present(second, 0));
}
