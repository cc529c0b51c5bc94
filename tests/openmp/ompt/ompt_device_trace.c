// A device's trace has a record of each construct, copy and kernel, in order and on the host's clock.
#include "../../tool.h"
#include <sys/wait.h>
#include <unistd.h>
static ompt_device_t *device;
static ompt_function_lookup_t find;
#define CALL(name, ...) ((ompt_##name##_t)find("ompt_" #name))(__VA_ARGS__)
static ompt_record_ompt_t records[4096];
static int count, buffers;
static ompt_id_t submitted;

// Small, so that buffers fill.
static void on_request(int number, ompt_buffer_t **buffer, size_t *bytes) {
  *buffer = malloc(*bytes = 3 * sizeof *records + 5);
  __atomic_fetch_add(&buffers, 1, __ATOMIC_RELAXED);
}
static void on_complete(int number, ompt_buffer_t *buffer, size_t bytes, ompt_buffer_cursor_t at, int is_owned) {
  CALL(flush_trace, device);
  if (bytes) do {
    CHECK(CALL(get_record_type, buffer, at) == ompt_record_ompt);
    records[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED)] = *CALL(get_record_ompt, buffer, at);
  } while (CALL(advance_buffer_cursor, device, buffer, bytes, at, &at));
  if (is_owned) free(buffer), __atomic_fetch_sub(&buffers, 1, __ATOMIC_RELAXED);
}
static void on_device(int number, const char *type, ompt_device_t *handle, ompt_function_lookup_t lookup, const char *text) {
  device = handle, find = lookup;
  CHECK(CALL(set_trace_ompt, device, 1, ompt_callback_thread_begin) == ompt_set_never);
  CHECK(CALL(set_trace_ompt, device, 1, 0) == ompt_set_always && CALL(start_trace, device, on_request, on_complete));
}
static void on_submit(ompt_scope_endpoint_t end, ompt_data_t *target, ompt_id_t *id, unsigned teams) {
  if (end == ompt_scope_begin) __atomic_store_n(&submitted, *id += 1000000, __ATOMIC_RELAXED);
}
static int flushes_at_end, seen_at_end;
static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int number, ompt_data_t *task, ompt_id_t id, const void *code) {
  if (flushes_at_end && end == ompt_scope_end) CALL(flush_trace, device), seen_at_end = count;
}
static void subscribe(ompt_set_callback_t set) {
  ON(target, on_target);
  ON(device_initialize, on_device);
  ON(target_submit_emi, on_submit);
}
static int flushed(void) {
  CHECK(CALL(flush_trace, device) && buffers == 0);
  return __atomic_exchange_n(&count, 0, __ATOMIC_RELAXED);
}
static void region(void) {
  int a[100] = {0};
#pragma omp target teams num_teams(1) map(a)
  a[0]++;
}

int main(void) {
  region();
  flushed();
  double before = omp_get_wtime();
  region();
  double after = omp_get_wtime();
  // Begin, allocate, send, run, fetch, delete, end.
  CHECK(flushed() == 7);
  for (ompt_record_ompt_t *r = records; r < records + 7; r++) {
    int at = r - records;
    double time = CALL(translate_time, device, r->time);
    CHECK(r->thread_id && r->target_id == records->target_id && time > before - 1 && time < after + 1);
    CHECK(r->time <= CALL(get_device_time, device));
    CHECK(r->type == (at % 6 == 0 ? ompt_callback_target : at == 3 ? ompt_callback_target_submit : ompt_callback_target_data_op));
  }
  ompt_record_target_data_op_t *send = &records[2].record.target_data_op;
  ompt_record_target_kernel_t *kernel = &records[3].record.target_kernel;
  CHECK(records[0].record.target.endpoint == ompt_scope_begin && records[6].record.target.kind == ompt_target);
  CHECK(send->optype == ompt_target_data_transfer_to_device && send->bytes == 400 && send->dest_device_num == 0);
  CHECK(send->end_time >= records[2].time && send->codeptr_ra && send->codeptr_ra == records[0].record.target.codeptr_ra);
  CHECK(kernel->host_op_id == submitted && kernel->requested_num_teams == 1 && kernel->end_time >= records[3].time);

#pragma omp parallel for num_threads(4)
  for (int i = 0; i < 200; i++) region();
  CHECK(flushed() == 200 * 7);

  // The end's own record comes after its callback.
  flushes_at_end = 1, region(), flushes_at_end = 0;
  CHECK(seen_at_end == 6 && flushed() == 7);

  // What is in the buffer at a fork is the parent's.
  region();
  int status, delivered = count;
  if (!fork()) _exit(flushed() != delivered);
  CHECK(delivered < 7 && wait(&status) > 0 && status == 0 && flushed() == 7);

  CALL(pause_trace, device, 1);
  region();
  CALL(pause_trace, device, 0);
  CALL(set_trace_ompt, device, 0, 0);
  CALL(set_trace_ompt, device, 1, ompt_callback_target_submit_emi);
  region();
  CHECK(CALL(stop_trace, device) && count == 1 && records[0].type == ompt_callback_target_submit_emi);
  region();
  CHECK(flushed() == 1);
}
