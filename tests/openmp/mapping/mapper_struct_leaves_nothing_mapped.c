// After a region, neither a struct mapped through a mapper nor its pointee stays present.
#include "../../check.h"
typedef struct { int n; int *v; } Vec;
#pragma omp declare mapper(Vec x) map(x, x.v[0 : x.n])
int main(void) {
  int store[8] = {0};
  Vec a = {8, store};
#pragma omp target map(tofrom : a)
  a.v[7] = a.n;
  CHECK(store[7] == 8 && a.v == store);
  CHECK(!omp_target_is_present(&a, 0) && !omp_target_is_present(&a.v, 0) && !omp_target_is_present(store, 0));
}
