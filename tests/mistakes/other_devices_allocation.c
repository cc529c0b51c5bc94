// error wrong-device buffer
#include "mistake.h"

int main(void) {
  int *buffer = omp_target_alloc(64, 1);
#pragma omp target is_device_ptr(buffer) device(PICK(0, 1))
  buffer[3] = 1; // AT
  omp_target_free(buffer, 1);
}
