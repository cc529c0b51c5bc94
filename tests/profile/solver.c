// Jacobi iteration that maps its arrays in every time step. -DADVISED follows the profile's advice.
// `solver [WIDTH STEPS]` prints a checksum and the seconds that the steps took.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int w = argc > 2 ? atoi(argv[1]) : 1024, steps = argc > 2 ? atoi(argv[2]) : 100, n = w * w;
  double *u = calloc(n, 8), *next = calloc(n, 8), *source = malloc(n * 8);
  for (int i = 0; i < n; i++) source[i] = i % 7, u[i] = next[i] = 1;

  double start = omp_get_wtime();
#ifdef ADVISED
#pragma omp target data map(tofrom : u[0:n], next[0:n]) map(to : source[0:n])
#endif
  for (int step = 0; step < steps; step++) {
#pragma omp target teams distribute parallel for map(u[0:n], next[0:n], source[0:n])
    for (int i = w; i < n - w; i++)
      next[i] = (u[i - 1] + u[i + 1] + u[i - w] + u[i + w] + source[i]) / 4;
#pragma omp target teams distribute parallel for map(u[0:n], next[0:n])
    for (int i = w; i < n - w; i++) u[i] = next[i];
  }
  printf("%.17g %f\n", u[n / 2 + w / 2], omp_get_wtime() - start);
}
