// omp_get_device_num returns the number of the device the calling thread runs on.
#include "../../check.h"
int main(void) {
  for (int d = 0; d <= omp_get_num_devices(); d++) {
    int seen = -9;
#pragma omp target device(d) map(from : seen)
    seen = omp_get_device_num();
    CHECK(seen == d);
  }
}
