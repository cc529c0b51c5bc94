// The initial_device_num given to a tool is the host's number, and is the one its data events use.
#include "../check.h"
#include <omp-tools.h>
static int told = -9, source = -8;
static void on_op(ompt_id_t t, ompt_id_t o, ompt_target_data_op_t op, void *s, int sd, void *d, int dd, size_t n, const void *ra) {
  if (op == ompt_target_data_transfer_to_device) source = sd;
}
static int begin(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  told = host;
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_target_data_op, (ompt_callback_t)on_op);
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
  printf("told %d, events use %d\n", told, source), fflush(stdout);
  CHECK((told == -1 || told == omp_get_initial_device()) && source == told);
}
