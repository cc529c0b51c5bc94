// Workloads for the software GPU. Built without OpenMP, the same loops are the serial baseline.
// `emulator NAME` prints the seconds of its best step; `emulator memory MEBIBYTES` runs a triad of that size.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(c) \
  if (!(c)) fprintf(stderr, "wrong result: %s (line %d)\n", #c, __LINE__), exit(1)

static double best = 1e9;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void note(double start) {
  double seconds = now() - start;
  best = seconds < best ? seconds : best;
}

static void mandelbrot(void) {
  enum { SIDE = 512, TURNS = 500 };
  int *turns = malloc(SIDE * SIDE * sizeof *turns);
  for (int step = 0; step < 3; step++) {
    double start = now();
#pragma omp target teams distribute parallel for map(from : turns[ : SIDE * SIDE])
    for (int i = 0; i < SIDE * SIDE; i++) {
      double a = 3.0 * (i % SIDE) / SIDE - 2, b = 3.0 * (i / SIDE) / SIDE - 1.5, x = 0, y = 0;
      int turn = 0;
      for (; turn < TURNS && x * x + y * y < 4; turn++) {
        double next = x * x - y * y + a;
        y = 2 * x * y + b, x = next;
      }
      turns[i] = turn;
    }
    note(start);
  }
  CHECK(turns[SIDE * SIDE / 2 + SIDE / 2] == TURNS && turns[0] == 1);
}

static void triad(long count, int steps) {
  double *a = malloc(count * sizeof *a), *b = malloc(count * sizeof *b), *c = malloc(count * sizeof *c);
  for (long i = 0; i < count; i++) a[i] = 0, b[i] = 1, c[i] = 2;
#pragma omp target data map(a[ : count]) map(to : b[ : count], c[ : count])
  for (int step = 0; step < steps; step++) {
    double start = now();
#pragma omp target teams distribute parallel for
    for (long i = 0; i < count; i++) a[i] = b[i] + step * c[i];
    __asm__ volatile("" : : "r"(a) : "memory");
    note(start);
  }
  CHECK(a[count - 1] == 2 * steps - 1);
}

int main(int count, char **words) {
  const char *name = count > 1 ? words[1] : "";
  if (!strcmp(name, "memory") && count > 2) triad((atol(words[2]) << 20) / 24, 1);
  else if (!strcmp(name, "triad")) triad(1 << 23, 5);
  else if (!strcmp(name, "mandelbrot")) mandelbrot();
  else return fprintf(stderr, "no such workload\n"), 2;
  printf("%f\n", best);
}
