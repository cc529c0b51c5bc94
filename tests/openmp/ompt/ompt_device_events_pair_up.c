// A tool sees device_initialize before a device's first region, and before its own finalizer
// a device_finalize for each device initialized.
#include "../../tool.h"
static int up[64], regions;
static void on_init(int d, const char *t, ompt_device_t *h, ompt_function_lookup_t l, const char *doc) { up[d]++; }
static void on_fini(int d) { up[d]--; }
static void on_target(ompt_target_t k, ompt_scope_endpoint_t e, int d, ompt_data_t *t, ompt_id_t id, const void *ra) {
  CHECK(d == 0 && up[d] == 1);
  regions++;
}
static void end(void) {
  CHECK(regions == 4);
  for (int d = 0; d < 64; d++) CHECK(up[d] == 0);
  _Exit(0);
}
static void subscribe(ompt_set_callback_t set) {
  on_tool_end = end;
  ON(device_initialize, on_init);
  ON(device_finalize, on_fini);
  ON(target, on_target);
}
int main(void) {
  int x = 0;
#pragma omp target enter data map(to : x)
#pragma omp target map(tofrom : x)
  x++;
  return 1; // the tool's finalizer gives the verdict
}
