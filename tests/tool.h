// What the OMPT tools of the tests share. The including file defines `subscribe`, which may set
// `on_tool_end`.
#include "check.h"
#include <omp-tools.h>

#define ON(name, function) set(ompt_callback_##name, (ompt_callback_t)function)

static void subscribe(ompt_set_callback_t set);
static void (*on_tool_end)(void);
// The host's number, as libomp gave it.
static int host = -9;

static int begin_tool(ompt_function_lookup_t lookup, int initial_device, ompt_data_t *data) {
  host = initial_device;
  subscribe((ompt_set_callback_t)lookup("ompt_set_callback"));
  return 1;
}

static void end_tool(ompt_data_t *data) {
  if (on_tool_end) on_tool_end();
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {begin_tool, end_tool};
  return &tool;
}
