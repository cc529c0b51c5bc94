// Neither the host, another device nor an earlier region's task changes what a region starts with.
#include "../../check.h"
int main(void) {
  int initial = omp_get_max_threads(), threads, teams, formed = 0, explicit_task;
  omp_set_num_threads(initial + 3), omp_set_num_teams(5);
  for (int round = 0; round < 2; round++) {
#pragma omp target device(1) map(from : threads, teams, explicit_task)
    {
      threads = omp_get_max_threads(), teams = omp_get_max_teams(), explicit_task = omp_in_explicit_task();
      omp_set_num_threads(9), omp_set_num_teams(1), omp_set_dynamic(1);
    }
    CHECK(threads == initial && teams == round && !explicit_task);
  }
#pragma omp target device(2) map(from : teams)
  teams = omp_get_max_teams();
#pragma omp target teams device(2) reduction(+ : formed)
  formed++;
  CHECK(teams == 0 && formed == 1);
  CHECK(omp_get_max_threads() == initial + 3 && omp_get_max_teams() == 5 && !omp_get_dynamic());
}
