// libdevice's routines, `malloc` in a region, recursion, and a call through a table of functions.
#include "../../check.h"
#include <math.h>

enum { N = 200 };

#pragma omp begin declare target
__attribute__((noinline)) int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
static double curve(double x) { return exp(-x / 50) * sin(x) + pow(x + 1, 0.3) + log1p(x); }
static double line(double x) { return fmod(x, 7) + sqrt(x); }
double (*const shapes[])(double) = {curve, line};
#pragma omp end declare target

int main(void) {
  double values[N];
  int numbers[N];
#pragma omp target teams distribute parallel for map(from : values, numbers)
  for (int i = 0; i < N; i++) {
    // LLVM turns a block of a fixed size into `alloca`, which 19 then cannot compile.
    volatile int *own = malloc(sizeof *own * (__clang_major__ > 19 ? 1 : 1 + i % 2));
    *own = fibonacci(i % 12);
    numbers[i] = *own;
    free((void *)own);
    values[i] = shapes[i % 2](i);
  }
  for (int i = 0; i < N; i++)
    CHECK(numbers[i] == fibonacci(i % 12) && fabs(values[i] - shapes[i % 2](i)) < 1e-12);
}
