// thread_limit and num_teams hold, and absurd requests get what there is, with no warning.
#include "../check.h"
int main(void) {
  int host_limit = omp_get_thread_limit(), threads = 0, limit = 0, teams = 0, count = 0;
#pragma omp target thread_limit(3) map(from : threads, limit)
#pragma omp parallel num_threads(8)
#pragma omp single
  threads = omp_get_num_threads(), limit = omp_get_thread_limit();
  CHECK(threads == 3 && limit == 3 && omp_get_thread_limit() == host_limit);
#pragma omp target teams num_teams(2) thread_limit(1) map(from : teams) reduction(+ : count)
#pragma omp parallel reduction(+ : count)
  if (count++, omp_get_team_num() == 0) teams = omp_get_num_teams();
  CHECK(count == teams && teams == (omp_get_num_procs() > 1 ? 2 : teams));
  count = 0;
#pragma omp target teams distribute parallel for num_teams(100000) thread_limit(100000) num_threads(100000) reduction(+ : count)
  for (int i = 0; i < 1000; i++) count++;
  CHECK(count == 1000);
#pragma omp target parallel num_threads(100000) map(from : threads)
  if (omp_get_thread_num() == 0) threads = omp_get_num_threads();
  CHECK(threads >= 1024 && threads < 100000);
}
