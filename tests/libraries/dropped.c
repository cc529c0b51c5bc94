// Variables that no device code names are present and have their initial values, even if the device
// link drops them. With USED, device code names one.
#include "../check.h"
#pragma omp begin declare target
int initialized[2] = {1, 2}, zeroed[2];
#pragma omp end declare target

int main(void) {
  initialized[0] = zeroed[0] = 7;
  CHECK(omp_target_is_present(initialized, 0) && omp_target_is_present(zeroed, 0));
#pragma omp target update from(initialized, zeroed)
  CHECK(initialized[0] == 1 && initialized[1] == 2 && zeroed[0] == 0);
  zeroed[1] = 40;
#pragma omp target update to(zeroed)
  zeroed[1] = 0;
  int *pointer = zeroed;
#pragma omp target
  {
    pointer[1] += 2;
#ifdef USED
    initialized[0]++;
#endif
  }
  CHECK(zeroed[1] == 0);
#pragma omp target update from(zeroed)
  CHECK(zeroed[1] == 42);
}
