// Not in the spec: a program that uses device 0 alone should not pay to initialize the others.
#include "../../tool.h"
static int started;
static void on_init(int d, const char *t, ompt_device_t *h, ompt_function_lookup_t l, const char *doc) { started++; }
static void subscribe(ompt_set_callback_t set) {
  ON(device_initialize, on_init);
}
int main(void) {
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  printf("%d devices initialized\n", started), fflush(stdout);
  CHECK(started == 1);
}
