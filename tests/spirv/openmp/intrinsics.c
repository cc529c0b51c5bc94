// What the optimizer turns into intrinsics agrees with the host, at the limits of each type too.
#include "../../check.h"
#include <limits.h>
#include <math.h>

enum { N = 9, RESULTS = 40 };

#define OVERFLOWS(T)                                                                               \
  do {                                                                                             \
    T value;                                                                                       \
    *next++ = __builtin_add_overflow((T)a, (T)b, &value), *next++ = value;                         \
    *next++ = __builtin_sub_overflow((T)a, (T)b, &value), *next++ = value;                         \
    *next++ = __builtin_mul_overflow((T)a, (T)b, &value), *next++ = value;                         \
  } while (0)

static void compute(long a, long b, long *next) {
  unsigned long x = a, y = b;
  OVERFLOWS(long);
  OVERFLOWS(unsigned long);
  OVERFLOWS(int);
  OVERFLOWS(unsigned char);
  *next++ = x && x * y / x != y;
  *next++ = x + y < x ? ULONG_MAX : x + y;
  *next++ = x > y ? x - y : 0;
  *next++ = (a > b) - (a < b);
  *next++ = x << (y & 63) | x >> (-y & 63);
  *next++ = __builtin_popcountl(x) + (x ? __builtin_clzl(x) + 100 * __builtin_ctzl(x) : 0);
  *next++ = __builtin_bswap64(x);
  *next++ = pow(2.0, (int)(y & 31)) + 0.5;
  *next++ = exp2f((int)(x & 15)) + 0.5f;
  *next++ = isnan((double)a / b) + 2 * !!isinf((double)a / b);
}

int main(void) {
  long values[N] = {0, 1, -1, 2, 200, INT_MIN, 1L << 40, LONG_MAX, LONG_MIN}, found[N][N][RESULTS] = {0};
#pragma omp target teams distribute parallel for collapse(2)
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) compute(values[i], values[j], found[i][j]);
  for (int i = 0; i < N * N; i++) {
    long expected[RESULTS] = {0};
    compute(values[i / N], values[i % N], expected);
    for (int k = 0; k < RESULTS; k++) CHECK(found[i / N][i % N][k] == expected[k]);
  }
}
