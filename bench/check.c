// Workloads for the cost of `davit check`. `check NAME [MEBIBYTES]` runs one, checks its result and
// prints one number: nanoseconds for each small region, or peak memory over mapped memory.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(c) \
  if (!(c)) fprintf(stderr, "wrong result: %s (line %d)\n", #c, __LINE__), exit(1)

enum { REGIONS = 100000 };

// Bound by memory: three arrays stay on the device.
static void triad(long count, int steps) {
  double *a = malloc(count * sizeof *a), *b = malloc(count * sizeof *b), *c = malloc(count * sizeof *c);
  for (long i = 0; i < count; i++) a[i] = 0, b[i] = 1, c[i] = 2;
#pragma omp target data map(a[ : count]) map(to : b[ : count], c[ : count])
  for (int step = 0; step < steps; step++) {
#pragma omp target teams distribute parallel for
    for (long i = 0; i < count; i++) a[i] += b[i] + 0.5 * c[i];
  }
  CHECK(a[count - 1] == 2 * steps);
}

// Bound by arithmetic, in one launch that writes storage which nothing has written before.
static void product(void) {
  enum { N = 1100 };
  double *a = malloc(N * N * sizeof *a), *c = malloc(N * N * sizeof *c);
  for (int i = 0; i < N * N; i++) a[i] = 1;
#pragma omp target teams distribute parallel for map(to : a[ : N * N]) map(from : c[ : N * N])
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      double sum = 0;
      for (int k = 0; k < N; k++) sum += a[i * N + k] * a[j * N + k];
      c[i * N + j] = sum;
    }
  CHECK(c[N * N - 1] == N);
}

// Many short launches, and a small table that every iteration reads.
static void stencil(int steps) {
  enum { N = 1000 };
  float *u = calloc(N * N, sizeof *u), *v = calloc(N * N, sizeof *v), w[3] = {0.5, 0.125, 0.125};
  for (int i = 0; i < N * N; i++) u[i] = v[i] = 1;
#pragma omp target data map(u[ : N * N], v[ : N * N]) map(to : w)
  for (int step = 0; step < steps; step++) {
    float *from = step % 2 ? u : v, *to = step % 2 ? v : u;
#pragma omp target teams distribute parallel for
    for (int i = N; i < N * N - N; i++)
      to[i] = w[0] * from[i] + w[1] * (from[i - 1] + from[i + 1]) + w[2] * (from[i - N] + from[i + N]);
  }
  CHECK(u[N * N / 2] == 1);
}

// Launches through a table of attached pointers. It prints their seconds.
static void attached(void) {
  enum { ROWS = 200000, N = 16 };
  struct row { double *cells; } *rows = malloc(ROWS * sizeof *rows);
#pragma omp target enter data map(to : rows[ : ROWS])
  for (int r = 0; r < ROWS; r++) {
    rows[r].cells = calloc(N, sizeof(double));
#pragma omp target enter data map(to : rows[r].cells[ : N])
  }
  double start = omp_get_wtime();
  for (int step = 0; step < 1000; step++) {
#pragma omp target teams distribute parallel for
    for (int r = 0; r < ROWS; r++)
      for (int k = 0; k < N; k++) rows[r].cells[k] += 1;
  }
  printf("%f\n", omp_get_wtime() - start);
  for (int r = 0; r < ROWS; r++) {
#pragma omp target exit data map(from : rows[r].cells[ : N])
  }
#pragma omp target exit data map(release : rows[ : ROWS])
  CHECK(rows[ROWS - 1].cells[N - 1] == 1000);
}

static void scalars(void) {
  long a = 0, b = 0, c = 0;
  for (int i = 0; i < REGIONS; i++) {
#pragma omp target map(a, b, c)
    a += 1, b += 2, c += 3;
  }
  CHECK(a == REGIONS && c == 3L * REGIONS);
}

static void present(void) {
  static double a[64], b[64], c[64], d[64];
#pragma omp target data map(a, b, c, d)
  for (int i = 0; i < REGIONS; i++) {
#pragma omp target
    a[0] += 1 + b[0] + c[0] + d[0];
  }
  CHECK(a[0] == REGIONS);
}

static void parallel(void) {
  static double a[256];
  for (int i = 0; i < REGIONS; i++) {
#pragma omp target teams distribute parallel for map(a)
    for (int k = 0; k < 256; k++) a[k] += 1;
  }
  CHECK(a[255] == REGIONS);
}

static double peak_bytes(int process) {
  char line[256];
  long kibibytes = 0;
  snprintf(line, sizeof line, "/proc/%d/status", process);
  FILE *status = fopen(line, "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kibibytes);
  fclose(status);
  return 1024.0 * kibibytes;
}

// The peaks of the program, its worker and the command, added up.
static void memory(long mapped) {
  char worker[16] = {0};
  triad(mapped / 24, 3);
#pragma omp target map(worker)
  fgets(worker, sizeof worker, fopen("/proc/self/stat", "r"));
  printf("%f\n", (peak_bytes(getpid()) + peak_bytes(atoi(worker)) + peak_bytes(getppid())) / mapped);
}

int main(int count, char **words) {
  const char *name = count > 1 ? words[1] : "";
  int fraction = getenv("FRACTION") ? atoi(getenv("FRACTION")) : 1; // Of the usual launches.
  double start = omp_get_wtime();
  if (!strcmp(name, "memory") && count > 2) return memory(atol(words[2]) << 20), 0;
  else if (!strcmp(name, "attached")) return attached(), 0;
  else if (!strcmp(name, "triad")) triad(1 << 23, 200 / fraction);
  else if (!strcmp(name, "product")) product();
  else if (!strcmp(name, "stencil")) stencil(3000 / fraction);
  else if (!strcmp(name, "scalars")) scalars();
  else if (!strcmp(name, "present")) present();
  else if (!strcmp(name, "parallel")) parallel();
  else return fprintf(stderr, "no such workload\n"), 2;
  printf("%f\n", (omp_get_wtime() - start) * 1e9 / REGIONS);
}
