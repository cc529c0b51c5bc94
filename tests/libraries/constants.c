// The device's copy of a `const` variable takes writes from constructs and routines.
#include "../check.h"
#include <omp.h>

#pragma omp begin declare target
const int table[4] = {1, 2, 3, 4};
// Its value needs relocating, so it is read-only by another mechanism.
const char *const names[2] = {"one", "two"};
#pragma omp end declare target

static int element(int index) {
  int seen;
#pragma omp target map(from : seen)
  seen = *(const volatile int *)&table[index] + (names[index % 2] == 0);
  return seen;
}

int main(void) {
  int device = omp_get_default_device(), host = omp_get_initial_device(), nine = 9;
  CHECK(omp_target_memcpy(omp_get_mapped_ptr(table, device), &nine, sizeof nine, 0, 0, device, host) == 0);
  CHECK(element(0) == 9 && element(1) == 2);
#pragma omp target update to(table, names)
  CHECK(element(0) == 1);
#pragma omp target enter data map(always, to : table)
  CHECK(element(3) == 4);
}
