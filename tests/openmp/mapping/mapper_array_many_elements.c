// A mapper applies to each element of an array section, however many (here past 2^16 components).
#include "../../check.h"
typedef struct { int n; int *v; } Vec;
#pragma omp declare mapper(Vec x) map(x, x.v[0 : x.n])
int main(void) {
  enum { N = 40000 };
  Vec *p = malloc(N * sizeof *p);
  int *store = calloc(2 * N, sizeof *store);
  for (int i = 0; i < N; i++) p[i] = (Vec){1, store + 2 * i};
#pragma omp target map(tofrom : p[0 : N])
  for (int i = 0; i < N; i++) p[i].v[0] = i + 1;
  for (int i = 0; i < N; i++) CHECK(p[i].v == store + 2 * i && store[2 * i] == i + 1);
  CHECK(!omp_target_is_present(p, 0) && !omp_target_is_present(store + 2 * (N - 1), 0));
}
