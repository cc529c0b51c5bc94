// Each iteration runs once, whatever the shape of the league and the schedule.
#include "../../check.h"

enum { MOST = 5000 };
static int runs[MOST], last;

static void expect(int n) {
  for (int i = 0; i < MOST; i++) CHECK(runs[i] == (i < n));
  CHECK(n == 0 || last == n - 1);
  memset(runs, 0, sizeof runs), last = -1;
}

#define PRAGMA(text) _Pragma(#text)
#define LOOP(type, directive)                                                                      \
  PRAGMA(omp directive map(runs, last) lastprivate(last))                                          \
  for (type i = 0; i < (type)n; i++) runs[i]++, last = i;                                          \
  expect(n);
#define SHAPE num_teams(teams) thread_limit(threads)

static void with_shape(int n, int teams, int threads) {
  LOOP(int, target teams distribute parallel for)
  LOOP(unsigned, target teams distribute parallel for simd SHAPE)
  LOOP(long, target teams distribute parallel for SHAPE schedule(static))
  LOOP(size_t, target teams distribute parallel for SHAPE dist_schedule(static, 100) schedule(static, 7))
  LOOP(int, target teams distribute parallel for SHAPE dist_schedule(static) schedule(dynamic, 3))
  LOOP(int, target teams distribute SHAPE dist_schedule(static, 3))
  LOOP(int, target parallel for num_threads(threads) schedule(static, 64))
  LOOP(int, target parallel for num_threads(threads) schedule(guided))
  LOOP(int, target teams distribute parallel for SHAPE if (parallel : n % 2))

#pragma omp target teams distribute parallel for collapse(2) SHAPE map(runs)
  for (int row = n / 10 - 1; row >= 0; row--)
    for (int column = 0; column < 20; column += 2) runs[row * 10 + column / 2]++;
  last = n / 10 * 10 - 1, expect(n / 10 * 10);

#pragma omp target teams distribute SHAPE map(runs)
  for (int row = 0; row < n / 10; row++) {
    int start = 10 * row;
#pragma omp parallel for
    for (int column = 0; column < 10; column++) runs[start + column]++;
  }
  last = n / 10 * 10 - 1, expect(n / 10 * 10);
}

int main(void) {
  for (int *n = (int[]){0, 1, 64, 1001, MOST, -1}; *n >= 0; n++)
    with_shape(*n, 1, 1), with_shape(*n, 3, 37), with_shape(*n, 70, 64);
}
