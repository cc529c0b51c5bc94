// Kernels over plain arrays, sections, globals, private copies and pointers that kernels store.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1000 };
typedef double (*Function)(double);

#pragma omp begin declare target
double factor = 1;
const int offsets[4] = {1, 2, 3, 4};
static int launches;
static double twice(double x) { return 2 * x; }
static struct { Function function; const char *text; double *cursor; } state;
#pragma omp end declare target

static void scale(double *x, float *y) {
#pragma omp target teams distribute parallel for map(x[100:500]) map(from : y[0:N])
  for (int i = 0; i < N; i++) y[i] = i >= 100 && i < 600 ? x[i] *= factor + offsets[i % 4] : 0;
}

static void remember(double *memory) {
#pragma omp target is_device_ptr(memory)
  {
    for (int i = 0; i < N; i++) memory[i] = i;
    state.function = twice, state.text = "text", state.cursor = memory + 7, launches = 40;
  }
}

static double recall(void) {
  double result, weights[3] = {1, 10, 100};
#pragma omp target map(from : result) firstprivate(weights)
  result = state.function(*state.cursor++) * weights[2] + state.text[launches++ % 4];
  return result;
}

int main(void) {
  double *x = malloc(N * sizeof *x), *memory = omp_target_alloc(N * sizeof *x, 0);
  float *y = malloc(N * sizeof *y);
  for (int i = 0; i < N; i++) x[i] = i / 3.0;
  factor = 0.5;
#pragma omp target update to(factor)
  for (int round = 0; round < 3; round++) scale(x, y);
  remember(memory);
  printf("%g %g\n", y[300], recall());
}
