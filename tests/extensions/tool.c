// An OMPT tool in a library of its own.
#include <omp-tools.h>
#include <stdio.h>
static void on_submit(ompt_id_t target, ompt_id_t id, unsigned teams) { puts("kernel"); }
static int begin(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_target_submit, (ompt_callback_t)on_submit);
  return 1;
}
static void end(ompt_data_t *data) {}
ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {begin, end};
  return &tool;
}
