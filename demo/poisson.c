// Solves Poisson's equation on the unit square by conjugate gradients, on an OpenMP device, and
// checks the result against the known solution. Prints the seconds that the solves took.
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 34, CELLS = SIDE * SIDE, SOLVES = 200 };
static const double STEP = 1.0 / (SIDE - 1);

// The five-point stencil is exact for this polynomial, so only rounding is left as error.
static double exact(double x, double y) { return x * (1 - x * x) * y * (1 - y); }
static double source(double x, double y) { return 6 * x * y * (1 - y) + 2 * x * (1 - x * x); }

static double dot(const double *a, const double *b) {
  double sum = 0;
#pragma omp target simd reduction(+ : sum) map(sum)
  for (int i = 0; i < CELLS; i++) sum += a[i] * b[i];
  return sum;
}

// y = a x + b y
static void combine(double a, const double *x, double b, double *y) {
#pragma omp target simd
  for (int i = 0; i < CELLS; i++) y[i] = a * x[i] + b * y[i];
}

static void apply_stencil(const double *in, double *out) {
#pragma omp target
  for (int row = SIDE; row < CELLS - SIDE; row += SIDE)
    for (int i = row + 1; i < row + SIDE - 1; i++)
      out[i] = 4 * in[i] - in[i - 1] - in[i + 1] - in[i - SIDE] - in[i + SIDE];
}

// Returns the largest error, and adds to the count of iterations.
static double solve(double scale, long *iterations) {
  double *u = calloc(4 * CELLS, sizeof *u), *r = u + CELLS, *p = r + CELLS, *q = p + CELLS;
  for (int y = 1; y < SIDE - 1; y++)
    for (int x = 1; x < SIDE - 1; x++)
      p[y * SIDE + x] = r[y * SIDE + x] = scale * STEP * STEP * source(x * STEP, y * STEP);

#pragma omp target data map(tofrom : u[ : CELLS]) map(to : r[ : CELLS], p[ : CELLS], q[ : CELLS])
  {
    double residual = dot(r, r), goal = 1e-24 * residual;
    for (int i = 0; i < CELLS && residual > goal; i++, ++*iterations) {
      apply_stencil(p, q);
      double length = residual / dot(p, q), previous = residual;
      combine(length, p, 1, u);
      combine(-length, q, 1, r);
      residual = dot(r, r);
      combine(1, r, residual / previous, p);
    }
  }

  double error = 0;
  for (int i = 0; i < CELLS; i++) {
    double off = fabs(u[i] / scale - exact(i % SIDE * STEP, i / SIDE * STEP));
    error = off <= error ? error : off;
  }
  free(u);
  return error;
}

int main(void) {
  long iterations = 0;
  double error = 0, start = omp_get_wtime();
  for (int i = 1; i <= SOLVES && error < 1e-10; i++) error = solve(i, &iterations);
  double seconds = omp_get_wtime() - start;
  if (!(error < 1e-10)) return fprintf(stderr, "wrong answer: the error is %g\n", error), 1;
  printf("%.3f s for %ld iterations; the answer is right to %.0e\n", seconds, iterations, error);
}
