// The end of `target data` goes to the device of its start, though the default device has changed.
#include "../../check.h"

static int x;

// These two have the same frame, and so perhaps the same address for their arguments.
static __attribute__((noinline)) void enter(void) {
#pragma omp target enter data map(to : x)
}
static __attribute__((noinline)) void leave(void) {
#pragma omp target exit data map(from : x)
}

int main(void) {
  int host = omp_get_initial_device(), both = 1, in = 2, out = 0;
  for (int other = 1; other <= host; other++) {
    omp_set_default_device(0);
    both = 1;
#pragma omp target data map(tofrom : both)
#pragma omp target data map(to : in)
#pragma omp target data map(from : out)
    {
#pragma omp target map(alloc : both, in, out)
      both += in, out = 7 * other;
      omp_set_default_device(other);
    }
    CHECK(both == 3 && out == 7 * other);
    CHECK(!omp_target_is_present(&both, 0) && !omp_target_is_present(&in, 0) && !omp_target_is_present(&out, 0));
  }

  // Standalone directives each follow the default device.
  for (int device = 0; device < host; device++) {
    omp_set_default_device(device);
    x = 10 + device;
    enter();
  }
  for (int device = 0; device < host; device++) {
    omp_set_default_device(device);
    leave();
    CHECK(x == 10 + device && !omp_target_is_present(&x, device));
  }
}
