// The five kernels of a memory-bandwidth benchmark on resident arrays. It prints the seconds of the
// timed rounds; `stream [ROUNDS]` sets their number.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1 << 23 };

int main(int argc, char **argv) {
  int rounds = argc > 1 ? atoi(argv[1]) : 20;
  double *a = malloc(8L * N), *b = malloc(8L * N), *c = malloc(8L * N), sum = 0;
#pragma omp target enter data map(alloc : a[:N], b[:N], c[:N])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < N; i++) a[i] = 0.1, b[i] = 0.2, c[i] = 0;

  double start = omp_get_wtime();
  for (int round = 0; round < rounds; round++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) c[i] = a[i];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) b[i] = 0.4 * c[i];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) c[i] = a[i] + b[i];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < N; i++) a[i] = b[i] + 0.4 * c[i];
    sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < N; i++) sum += a[i] * b[i];
  }
  printf("%f\n", omp_get_wtime() - start);
#pragma omp target exit data map(from : a[:N], b[:N], c[:N])
  double error = sum / (N * a[N - 1] * b[0]) - 1;
  return error > 1e-6 || error < -1e-6;
}
