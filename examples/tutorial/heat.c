// The solver of docs/tutorial.md as it was first ported: wrong, and slow.
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 20000;
  double *u = calloc(n, sizeof *u), *next = calloc(n, sizeof *next), heat = 0;
  u[n / 2] = 1000;

  for (int step = 0; step < 25; step++) {
#pragma omp target teams distribute parallel for map(u[0:n], next[0:n - 2])
    for (int i = 1; i < n - 1; i++) next[i] = (u[i - 1] + 2 * u[i] + u[i + 1]) / 4;
    double *old = u;
    u = next, next = old;
  }

#pragma omp target teams distribute parallel for map(to: u[0:n]) map(heat)
  for (int i = 0; i < n; i++) heat += u[i];
  printf("heat %.3f\n", heat);
}
