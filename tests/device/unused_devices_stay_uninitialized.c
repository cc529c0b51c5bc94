// Not in the spec: a program that uses device 0 alone should not pay to initialize the others.
#include "../check.h"
#include <omp-tools.h>
static int started;
static void on_init(int d, const char *t, ompt_device_t *h, ompt_function_lookup_t l, const char *doc) { started++; }
static int begin(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_device_initialize, (ompt_callback_t)on_init);
  return 1;
}
static void end(ompt_data_t *data) {}
ompt_start_tool_result_t *ompt_start_tool(unsigned v, const char *r) {
  static ompt_start_tool_result_t tool = {begin, end};
  return &tool;
}
int main(void) {
  int x = 0;
#pragma omp target map(tofrom : x)
  x++;
  printf("%d devices initialized\n", started), fflush(stdout);
  CHECK(started == 1);
}
