// A mapper's present modifier is satisfied by storage that an enclosing target data mapped.
#include "../../check.h"
typedef struct { int n; int *v; } Vec;
#pragma omp declare mapper(resident : Vec x) map(present, tofrom : x, x.v[0 : x.n])
int main(void) {
  int store[4] = {0};
  Vec a = {4, store};
#pragma omp target data map(tofrom : a, a.v[0 : 4])
#pragma omp target map(mapper(resident), tofrom : a)
  a.v[3] = 6;
  CHECK(store[3] == 6 && !omp_target_is_present(store, 0));
}
