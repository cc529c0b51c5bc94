// The threads of a team share what is declared outside their parallel region, however they reach it.
#include "../../check.h"

static void of_the_target(void) {
  int count = 0, sum = 0, tile[8], seen[4];
#pragma omp target map(from : seen) private(tile)
#pragma omp teams num_teams(1) thread_limit(8)
#pragma omp parallel
  {
    tile[omp_get_thread_num()] = 100 + omp_get_thread_num();
#pragma omp atomic
    count++;
#pragma omp for reduction(+ : sum)
    for (int i = 0; i < 10; i++) sum += i;
    if (omp_get_thread_num() == 3) seen[0] = count, seen[1] = tile[7], seen[2] = sum, seen[3] = omp_get_num_threads();
  }
  CHECK(seen[0] == 8 && seen[1] == 107 && seen[2] == 45 && seen[3] == 8);
}

static void reduced_across_teams(void) {
  int count = 0, storage[4] = {0}, *bins = storage, sum = 0, seen = 0;
#pragma omp target teams num_teams(3) thread_limit(4) reduction(+ : count)
#pragma omp distribute parallel for
  for (int i = 0; i < 100; i++) {
#pragma omp atomic
    count++;
  }
#pragma omp target teams num_teams(3) thread_limit(4) reduction(+ : bins[0 : 4])
#pragma omp distribute parallel for
  for (int i = 0; i < 100; i++) {
#pragma omp atomic
    bins[i % 4]++;
  }
#pragma omp target teams num_teams(1) thread_limit(4) reduction(+ : sum) map(seen)
#pragma omp parallel
  {
#pragma omp for reduction(+ : sum)
    for (int i = 0; i < 10; i++) sum += i;
    if (omp_get_thread_num() == omp_get_num_threads() - 1) seen = sum;
  }
  CHECK(count == 100 && bins[0] == 25 && bins[3] == 25 && sum == 45 && seen == 45);
}

// A combined reduction keeps its threads, and its last iteration.
static void combined(int n, int teams) {
  int last = -1, threads = 0;
  char bytes[7] = {0};
  short halves[3] = {0}, *section = halves;
#pragma omp target teams distribute parallel for num_teams(teams) thread_limit(4) map(last) \
    lastprivate(last) reduction(max : threads) reduction(+ : bytes, section[0 : 3])
  for (int i = 0; i < n; i++) last = i, threads = omp_get_num_threads(), bytes[i % 7]++, section[i % 3]++;
  CHECK(last == n - 1 && threads == 4);
  for (int i = 0; i < 7; i++) CHECK(bytes[i] == n / 7 && halves[i % 3] == n / 3);
}

int main(void) {
  of_the_target();
  reduced_across_teams();
  combined(21, 1), combined(21, 9), combined(420, 5);
}
