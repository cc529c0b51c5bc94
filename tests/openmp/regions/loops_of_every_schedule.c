// Each iteration runs once, on the thread that its schedule names, with lastprivate, ordered and scan right.
#include "../../check.h"
enum { N = 211 };
#define PRAGMA(text) _Pragma(#text)
#define LOOP(type, ...)                                                       \
  {                                                                           \
    int ran[N] = {0}, owner[N], order[N], next = 0;                           \
    type last = 0;                                                            \
    PRAGMA(omp target parallel num_threads(threads) map(ran, owner, order, next, last)) { \
      PRAGMA(omp for lastprivate(last) __VA_ARGS__)                           \
      for (type i = 5; i < 5 + 3 * count; i += 3)                             \
        ran[(i - 5) / 3]++, owner[(i - 5) / 3] = omp_get_thread_num(), last = i; \
      PRAGMA(omp for ordered nowait __VA_ARGS__)                              \
      for (type i = count; i > 0; i--)                                        \
        if (i % 4) { PRAGMA(omp ordered) order[next++] = i; }                 \
    }                                                                         \
    for (int i = 0; i < N; i++) CHECK(ran[i] == (i < count));                 \
    for (int i = 1; i < next; i++) CHECK(order[i] < order[i - 1]);            \
    CHECK(next == count - count / 4 && (!count || last == 2 + 3 * count));    \
    memcpy(owners, owner, sizeof owner);                                      \
  }

static void schedules(int threads, int count) {
  int owners[N];
  LOOP(int, schedule(static));
  for (int i = 1; i < count; i++) CHECK(owners[i] - owners[i - 1] == (count <= threads || owners[i] > owners[i - 1]));
  LOOP(unsigned, schedule(static, 4));
  for (int i = 0; i < count; i++) CHECK(owners[i] == i / 4 % threads);
  LOOP(long, schedule(simd : static, 8));
  LOOP(unsigned long, schedule(dynamic, 5));
  for (int i = 0; i < count; i++) CHECK(owners[i] == owners[i - i % 5]);
  LOOP(int, schedule(monotonic : guided, 2));
  LOOP(long, schedule(auto));
  LOOP(unsigned, schedule(runtime));
}

static void distributed(int threads, int count) {
  int team[N], thread[N], last = -1;
#pragma omp target map(team, thread, last)
#pragma omp teams distribute parallel for num_teams(3) num_threads(threads) dist_schedule(static, 10) schedule(static, 2) lastprivate(last)
  for (int i = 0; i < count; i++) team[i] = omp_get_team_num(), thread[i] = omp_get_thread_num(), last = i;
  for (int i = 0; i < count; i++) CHECK(team[i] == i / 10 % 3 && thread[i] == i % 10 / 2 % threads && last == count - 1);
  int sum = 0;
#pragma omp target teams distribute parallel for schedule(dynamic) collapse(2) reduction(+ : sum)
  for (int i = 0; i < count; i++)
    for (int j = 0; j < threads; j++) sum += i;
  CHECK(sum == threads * count * (count - 1) / 2);
}

static void in_one_region(int threads) {
  enum { SIDE = 20 };
  int runtime[N], prefix[N], total = 0, grid[SIDE][SIDE] = {0}, ahead = 0, sections = 0, singles = 0, copied = 0, masked = 0;
#pragma omp target map(runtime, prefix, total, grid, ahead, sections, singles, copied, masked)
  {
#pragma omp parallel for num_threads(threads) reduction(inscan, + : total)
    for (int i = 0; i < N; i++) {
      total += i;
#pragma omp scan inclusive(total)
      prefix[i] = total;
    }
    omp_set_schedule(omp_sched_static, 3);
#pragma omp parallel num_threads(threads) reduction(+ : copied)
    {
#pragma omp for schedule(runtime)
      for (int i = 0; i < N; i++) runtime[i] = omp_get_thread_num();
      // The second sink is outside the nest for the last column.
#pragma omp for ordered(2) schedule(static, 1)
      for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) {
#pragma omp ordered doacross(sink : i, j - 1) doacross(sink : i - 1, j + 1) doacross(sink : i - 1, j)
          grid[i][j] = i ? 1 + grid[i - 1][j + (j < SIDE - 1)] : 0;
#pragma omp ordered doacross(source :)
        }
      // One thread may be any number of constructs ahead of another.
      for (int round = 0; round < 100; round++) {
#pragma omp for schedule(dynamic) nowait
        for (int i = 0; i < 3; i++)
#pragma omp critical(count)
          ahead++;
#pragma omp single nowait
#pragma omp atomic
        singles++;
      }
#pragma omp sections reduction(+ : sections)
      {
        sections += 1;
#pragma omp section
        sections += 10;
#pragma omp section
        sections += 100;
      }
      int value = 0;
#pragma omp single copyprivate(value)
      value = 7;
      copied += value;
#pragma omp masked filter(threads - 1)
      masked += omp_get_thread_num() + 1;
    }
  }
  for (int i = 0; i < N; i++) CHECK(runtime[i] == i / 3 % threads && prefix[i] == i * (i + 1) / 2);
  for (int i = 0; i < SIDE * SIDE; i++) CHECK(grid[i / SIDE][i % SIDE] == i / SIDE);
  CHECK(ahead == 300 && singles == 100 && sections == 111 && copied == 7 * threads && masked == threads);
}

int main(void) {
  const int sizes[] = {1, 2, 7, 40}, counts[] = {0, 1, 6, N};
  for (int s = 0; s < 4; s++) {
    for (int c = 0; c < 4; c++) schedules(sizes[s], counts[c]), distributed(sizes[s], counts[c]);
    in_one_region(sizes[s]);
  }
}
