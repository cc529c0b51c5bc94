// A target region is run by a new initial thread: it is thread 0 of 1 and outside any parallel region.
#include "../../check.h"
int main(void) {
#pragma omp parallel num_threads(2)
  {
    int id, team, level;
#pragma omp target map(from : id, team, level)
    id = omp_get_thread_num(), team = omp_get_num_threads(), level = omp_get_level();
    CHECK(id == 0 && team == 1 && level == 0);
  }
}
