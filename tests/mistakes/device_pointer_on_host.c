// error device-pointer-on-host buffer
#include "mistake.h"

int main(void) {
  int *buffer = omp_target_alloc(sizeof(int), 0), got = 0;
#pragma omp target is_device_ptr(buffer)
  *buffer = 5;
#ifdef FIXED
  omp_target_memcpy(&got, buffer, sizeof got, 0, 0, omp_get_initial_device(), 0);
#else
  got = *(volatile int *)buffer; // AT
#endif
  omp_target_free(buffer, 0);
  CHECK(got == 5);
}
