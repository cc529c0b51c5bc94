// A link variable exists only while it is mapped, and a declare target pointer can be attached.
#include "../../check.h"
int linked[3] = {1, 2, 3}, *entered;
#pragma omp declare target link(linked)
#pragma omp declare target enter(entered)
#pragma omp begin declare target
static void add(void) { linked[2] += entered[1]; }
#pragma omp end declare target
int main(void) {
  int store[2] = {0, 10};
  entered = store;
  CHECK(!omp_target_is_present(linked, 0) && omp_target_is_present(&entered, 0));
  for (int round = 1; round <= 2; round++) {
#pragma omp target data map(tofrom : linked) map(to : entered[0 : 2])
#pragma omp target
    add();
    CHECK(linked[2] == 3 + 10 * round && entered == store && !omp_target_is_present(linked, 0));
  }
}
