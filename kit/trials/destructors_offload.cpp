// The driver is still there for a static object's destructor, and for that of a `declare target` one.
#include "../../tests/check.h"

#pragma omp begin declare target
struct OnDevice {
  int *flag = nullptr;
  ~OnDevice() {
    if (flag)
      *flag = 1;
  }
} on_device;
#pragma omp end declare target

struct Resident {
  int value = 1;
  ~Resident() {
#pragma omp target exit data map(from : value)
    CHECK(value == 42);
  }
} resident;

int main() {
  int *value = &resident.value, *flag = (int *)omp_target_alloc(sizeof *flag, 0);
#pragma omp target enter data map(to : value[0 : 1])
#pragma omp target is_device_ptr(flag)
  *value = 42, on_device.flag = flag;
}
