// A kernel written for 64 teams of 256 threads, with barriers over a team's tile, gets that shape on any machine.
#include "../../check.h"
enum { TEAMS = 64, THREADS = 256 };
int main(void) {
  int sums[TEAMS] = {0};
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(sums)
  {
    int tile[THREADS];
#pragma omp parallel num_threads(THREADS)
    {
      int me = omp_get_thread_num();
      tile[me] = omp_get_team_num() + me;
      for (int half = THREADS / 2; half > 0; half /= 2) {
#pragma omp barrier
        if (me < half) tile[me] += tile[me + half];
      }
      if (me == 0) sums[omp_get_team_num()] = tile[0];
    }
  }
  for (int t = 0; t < TEAMS; t++) CHECK(sums[t] == t * THREADS + THREADS * (THREADS - 1) / 2);
  CHECK(rss_kib() < 100 << 10);
}
