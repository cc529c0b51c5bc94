// The threads of a team meet at barriers and know their places, also in a function and in a nested region.
#include "../../check.h"

enum { TEAMS = 3, THREADS = 48 };

static int neighbours_value(int *row) {
  int own = omp_get_thread_num();
  row[own] = 100 * omp_get_team_num() + own;
#pragma omp barrier
  return row[(own + 1) % omp_get_num_threads()];
}

int main(void) {
  int rows[TEAMS][THREADS], seen[TEAMS][THREADS], facts[TEAMS][9], once[TEAMS][4] = {0};
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS)
#pragma omp parallel
  {
    int team = omp_get_team_num(), *fact = facts[team];
    seen[team][omp_get_thread_num()] = neighbours_value(rows[team]);
#pragma omp single
    once[team][0]++;
#pragma omp masked filter(5)
    once[team][1] += omp_get_thread_num();
#pragma omp sections
    {
      once[team][2]++;
#pragma omp section
      once[team][3]++;
    }
    if (omp_get_thread_num() == 7) {
      fact[0] = omp_get_num_teams(), fact[1] = omp_get_thread_limit(), fact[2] = omp_in_parallel();
#pragma omp parallel
      {
#pragma omp barrier
        fact[3] = omp_get_level(), fact[4] = omp_get_num_threads(), fact[5] = omp_get_ancestor_thread_num(1);
        fact[6] = omp_get_team_size(1), fact[7] = omp_get_active_level();
      }
      fact[8] = omp_get_thread_num();
    }
  }
  for (int team = 0; team < TEAMS; team++) {
    for (int i = 0; i < THREADS; i++) CHECK(seen[team][i] == 100 * team + (i + 1) % THREADS);
    CHECK(!memcmp(once[team], (int[]){1, 5, 1, 1}, sizeof *once));
    CHECK(!memcmp(facts[team], (int[]){TEAMS, THREADS, 1, 2, 1, 7, THREADS, 1, 7}, sizeof *facts));
  }

  // A team's own variables are shared by its threads, however large they are.
  int small[4], large[2000], copied = 1, sums[2] = {0};
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) private(small) firstprivate(copied) map(sums)
#pragma omp parallel
  {
#pragma omp single
    small[2] = 5, copied++;
#pragma omp atomic
    sums[0] += small[2] + copied;
  }
#pragma omp target private(large) map(sums)
#pragma omp parallel
  {
#pragma omp single
    large[1999] = 5;
#pragma omp atomic
    sums[1] |= large[1999] != 5;
  }
  CHECK(sums[0] == 7 * TEAMS * THREADS && sums[1] == 0);

  int device[4];
#pragma omp target map(from : device)
  device[0] = omp_is_initial_device(), device[1] = omp_get_device_num(), device[2] = omp_in_parallel(),
  device[3] = omp_get_initial_device();
  CHECK(!memcmp(device, (int[]){0, 0, 0, omp_get_num_devices()}, sizeof device));
}
