// error use-after-unmap data
#include "mistake.h"

int main(void) {
  int *data = calloc(64, sizeof *data), *kept, got = 1;
#pragma omp target enter data map(to : data[0 : 64])
  kept = omp_get_mapped_ptr(data, 0);
#pragma omp target exit data map(release : data[0 : 64]) if (PICK(1, 0))
#pragma omp target is_device_ptr(kept) map(from : got)
  got = kept[5]; // AT
#pragma omp target exit data map(release : data[0 : 64])
  CHECK(got == 0);
}
