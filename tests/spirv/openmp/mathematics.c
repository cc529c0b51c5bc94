// The C library's functions agree with the host's, to OpenCL's precision.
#include "../../check.h"
#include <math.h>

enum { N = 40, RESULTS = 24 };

static void compute(double x, double *results) {
  int exponent;
  double whole, fraction = modf(x, &whole), mantissa = frexp(x, &exponent);
  double all[RESULTS] = {sqrt(x), sinf(x), cos(x), exp(-x), log(x), pow(x, 1.5), powf(x, 2.5f), tanh(x),
                         atan2(x, 2), fmod(x, 0.75), fabs(1 - x), fmax(x, 3), floor(x), lround(x), cbrt(x),
                         erf(x), hypot(x, 1), ldexp(x, 3), fma(x, x, 1), abs((int)x - 5), fraction,
                         whole, mantissa, exponent};
  memcpy(results, all, sizeof all);
}

int main(void) {
  double found[N][RESULTS], expected[RESULTS];
#pragma omp target teams distribute parallel for thread_limit(8)
  for (int i = 0; i < N; i++) compute(0.1 + 0.3125 * i, found[i]);
  for (int i = 0; i < N; i++) {
    compute(0.1 + 0.3125 * i, expected);
    for (int j = 0; j < RESULTS; j++) CHECK(fabs(found[i][j] - expected[j]) <= 1e-5 * (1e-3 + fabs(expected[j])));
  }
}
