// Conjugate gradients for Poisson's equation on a square, with the data kept on the device.
// It fails unless it reaches the known solution.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static int side, n;

// to = A from, where A is the five-point Laplacian.
static void apply(double *to, const double *from) {
  int s = side;
#pragma omp target teams distribute parallel for collapse(2)
  for (int y = 0; y < s; y++)
    for (int x = 0; x < s; x++) {
      int i = y * s + x;
      to[i] = 4 * from[i] - (x ? from[i - 1] : 0) - (x < s - 1 ? from[i + 1] : 0) - (y ? from[i - s] : 0) -
              (y < s - 1 ? from[i + s] : 0);
    }
}

static double dot(const double *a, const double *b) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) thread_limit(96)
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

// to = a + factor b
static void combine(double *to, const double *a, double factor, const double *b) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++) to[i] = a[i] + factor * b[i];
}

int main(int argc, char **argv) {
  side = argc > 1 ? atoi(argv[1]) : 24, n = side * side;
  double *exact = calloc(5 * n, sizeof *exact), *x = exact + n, *r = x + n, *p = r + n, *q = p + n;
  for (int i = 0; i < n; i++) exact[i] = sin(0.1 * i);
  int steps = 0, on_host = 1;
  double start = omp_get_wtime(), error = 0;
#pragma omp target data map(to : exact[0 : 5 * n])
  {
    apply(r, exact);
    combine(p, r, 0, r);
    for (double square = dot(r, r), enough = 1e-24 * square; square > enough && steps < 10 * n; steps++) {
      apply(q, p);
      double length = square / dot(p, q), before = square;
      combine(x, x, length, p);
      combine(r, r, -length, q);
      square = dot(r, r);
      combine(p, r, square / before, p);
    }
#pragma omp target update from(x[0 : n])
#pragma omp target map(from : on_host)
    on_host = omp_is_initial_device();
  }
  for (int i = 0; i < n; i++) error += fabs(x[i] - exact[i]) / n;
  printf("%d unknowns: %d steps in %.3f s, mean error %.1e\n", n, steps, omp_get_wtime() - start, error);
  return on_host || !(error < 1e-8);
}
