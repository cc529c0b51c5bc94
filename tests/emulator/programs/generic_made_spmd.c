// Generic regions that the optimizer turns into SPMD ones: the other threads end at once, or run the
// sequential code too.
#include "../../check.h"

enum { N = 300 };

int main(void) {
  int total = 0, sum = 0, a[N];
#pragma omp target teams distribute num_teams(4) reduction(+ : total)
  for (int i = 0; i < N; i++) total += i;
  CHECK(total == N * (N - 1) / 2);

#pragma omp target map(from : a) map(sum)
  {
#pragma omp parallel for
    for (int i = 0; i < N; i++) a[i] = 2;
    for (int i = 0; i < N; i++) sum += a[i];
  }
  CHECK(sum == 2 * N);
}
