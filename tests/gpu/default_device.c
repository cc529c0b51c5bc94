// Prints the default device, after running a region on it.
#include "../check.h"

int main(void) {
  int ran = 0;
#pragma omp target map(ran)
  ran = 1;
  CHECK(ran);
  printf("%d of %d\n", omp_get_default_device(), omp_get_num_devices());
}
