// The argument chooses what it does on the device.
#include "../check.h"

#pragma omp declare target
__attribute__((noinline)) int depth(volatile int *above) {
  volatile int here = *above + 1;
  return depth(&here) + here; // OVERFLOW
}
#pragma omp end declare target

int main(int count, char **arguments) {
  const char *what = count > 1 ? arguments[1] : "";
  int host_only = 7, *pointer = &host_only, result = 0;
  if (!strcmp(what, "wild")) {
#pragma omp target is_device_ptr(pointer)
    *pointer = 8; // WILD
  } else if (!strcmp(what, "overflow")) {
#pragma omp target map(result)
    result = depth(&result);
  } else if (!strcmp(what, "order")) {
    int order[256];
#pragma omp target teams distribute parallel for num_teams(4) thread_limit(64) map(result, order)
    for (int i = 0; i < 256; i++)
      order[__atomic_fetch_add(&result, 1, __ATOMIC_RELAXED)] = i;
    for (int i = 0; i < 256; i += 32) printf("%d ", order[i]);
  } else {
    printf("before\n");
#pragma omp target map(from : result)
    result = omp_is_initial_device(), printf("%s %d %.2f\n", "on the device", count, 0.5);
    printf("after\n");
  }
  return what[0] ? 0 : result;
}
