// A tool sees device_initialize before a device's first region, and before its own finalizer
// a device_finalize for each device initialized.
#include "../check.h"
#include <omp-tools.h>
static int up[64], regions;
static void on_init(int d, const char *t, ompt_device_t *h, ompt_function_lookup_t l, const char *doc) { up[d]++; }
static void on_fini(int d) { up[d]--; }
static void on_target(ompt_target_t k, ompt_scope_endpoint_t e, int d, ompt_data_t *t, ompt_id_t id, const void *ra) {
  CHECK(d == 0 && up[d] == 1);
  regions++;
}
static int begin(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
  set(ompt_callback_device_initialize, (ompt_callback_t)on_init);
  set(ompt_callback_device_finalize, (ompt_callback_t)on_fini);
  set(ompt_callback_target, (ompt_callback_t)on_target);
  return 1;
}
static void end(ompt_data_t *data) {
  CHECK(regions == 4);
  for (int d = 0; d < 64; d++) CHECK(up[d] == 0);
  _Exit(0);
}
ompt_start_tool_result_t *ompt_start_tool(unsigned v, const char *r) {
  static ompt_start_tool_result_t tool = {begin, end};
  return &tool;
}
int main(void) {
  int x = 0;
#pragma omp target enter data map(to : x)
#pragma omp target map(tofrom : x)
  x++;
  return 1; // the tool's finalizer gives the verdict
}
