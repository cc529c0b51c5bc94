// An OMPT tool that takes every record of each device's trace, as Score-P does. It fails if it gets none.
#include <omp-tools.h>
#include <stdlib.h>
#include <unistd.h>

static long received;

static void on_request(int device, ompt_buffer_t **buffer, size_t *bytes) { *buffer = malloc(*bytes = 64 << 10); }

static void on_complete(int device, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t first, int is_owned) {
  __atomic_fetch_add(&received, bytes, __ATOMIC_RELAXED);
  if (is_owned) free(buffer);
}

static void on_device(int number, const char *type, ompt_device_t *device, ompt_function_lookup_t lookup, const char *text) {
  ((ompt_set_trace_ompt_t)lookup("ompt_set_trace_ompt"))(device, 1, 0);
  ((ompt_start_trace_t)lookup("ompt_start_trace"))(device, on_request, on_complete);
}

static int begin(ompt_function_lookup_t lookup, int host, ompt_data_t *data) {
  ((ompt_set_callback_t)lookup("ompt_set_callback"))(ompt_callback_device_initialize, (ompt_callback_t)on_device);
  return 1;
}

static void end(ompt_data_t *data) {}

__attribute__((destructor)) static void insist(void) {
  if (!received) _exit(1);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t tool = {begin, end};
  return &tool;
}
