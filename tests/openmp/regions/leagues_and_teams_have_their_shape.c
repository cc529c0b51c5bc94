// num_teams, num_threads and thread_limit are exact, however few cores there are.
#include "../../check.h"
enum { TEAMS = 7, THREADS = 1024, MANY = 3000000 };
static int ran[TEAMS * THREADS];

static void check_ran(int teams, int threads) {
  for (int i = 0; i < TEAMS * THREADS; i++) CHECK(ran[i] == (i / THREADS < teams && i % THREADS < threads));
  memset(ran, 0, sizeof ran);
}

int main(void) {
  const int sizes[] = {1, 2, 3, 5, 32, 255, THREADS};
  for (int size = 0; size < sizeof sizes / sizeof *sizes; size++) {
    int threads = sizes[size];
#pragma omp target teams num_teams(TEAMS) thread_limit(threads) map(ran)
#pragma omp parallel
    ran[omp_get_team_num() * THREADS + omp_get_thread_num()] += omp_get_num_threads() == threads && omp_get_thread_limit() == threads;
    check_ran(TEAMS, threads);
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(threads) map(ran)
    for (int i = 0; i < TEAMS * threads; i++) ran[omp_get_team_num() * THREADS + omp_get_thread_num()]++;
    check_ran(TEAMS, threads);
#pragma omp target parallel num_threads(threads) map(ran)
    ran[omp_get_thread_num()] += omp_get_num_teams() == 1;
    check_ran(1, threads);
  }

  long sum = 0;
#pragma omp target teams num_teams(MANY) reduction(+ : sum)
  sum += omp_get_num_teams() == MANY && omp_get_num_threads() == 1 ? omp_get_team_num() : -1;
  CHECK(sum == (long)MANY * (MANY - 1) / 2);

  // A limit holds against num_threads, within the region alone. One that is too large is just no limit.
  int host_limit = omp_get_thread_limit();
#pragma omp target thread_limit(3) map(ran)
#pragma omp parallel num_threads(8)
  ran[omp_get_thread_num()] += omp_get_thread_limit() == 3;
  check_ran(1, 3);
  CHECK(omp_get_thread_limit() == host_limit);
#pragma omp target teams num_teams(2) thread_limit(2000000000) map(ran)
#pragma omp parallel
  ran[omp_get_team_num() * THREADS + omp_get_thread_num()]++;
  check_ran(2, THREADS);

  // Nested teams share their contention group's limit, and know their ancestors.
  int leaves = 0, right = 0;
#pragma omp target teams num_teams(1) thread_limit(12) map(leaves, right)
#pragma omp parallel num_threads(3)
  {
    int outer = omp_get_thread_num();
    omp_set_max_active_levels(3);
#pragma omp parallel num_threads(4) if (0)
#pragma omp parallel num_threads(4)
#pragma omp critical
    {
      leaves++;
      right += omp_get_level() == 3 && omp_get_active_level() == 2 && omp_get_ancestor_thread_num(1) == outer && omp_get_team_size(1) == 3 &&
               omp_get_team_size(2) == 1 && omp_get_team_size(4) == -1;
    }
#pragma omp barrier
#pragma omp single
#pragma omp parallel num_threads(50)
#pragma omp single
    right += omp_get_num_threads() == 10;
  }
  CHECK(leaves == 12 && right == 13);
}
