// Loads whose values are dropped, a copy of partly filled storage, and scratch arrays in a long run.
#define FIXED
#include "../mistake.h"

enum { N = 4096 };
static double sparse[64], work[N], field[N];
static char is_used[64] = {1};
static struct { double key, spare[5]; } from[8], to[8];

int main(void) {
  double sum = 0;
#pragma omp target data map(alloc : sparse, work, from, to) map(to : is_used) map(field)
  {
#pragma omp target
    sparse[0] = from[2].key = 1;
#pragma omp target simd reduction(+ : sum) map(sum)
    for (int i = 0; i < 64; i++) sum += is_used[i] ? sparse[i] : 0;
#pragma omp target
    for (int i = 0; i < 8; i++) to[i] = from[7 - i];
#pragma omp target map(sum)
    sum += to[5].key;
    for (int step = 0; step < 100; step++) {
#pragma omp target teams distribute parallel for
      for (int i = 0; i < N; i++) work[i] = field[i] + 1;
#pragma omp target teams distribute parallel for
      for (int i = 0; i < N; i++) field[i] = work[i];
    }
  }
  CHECK(sum == 2 && field[9] == 100);
}
