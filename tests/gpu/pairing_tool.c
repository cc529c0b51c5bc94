// An OMPT tool that checks how the EMI callbacks pair up, and prints how many it got.
#include "../tool.h"
#include <stdatomic.h>

static atomic_int regions, kernels, copies, open_constructs;
// The operation that this thread is in.
static _Thread_local ompt_id_t *open_operation;

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task,
                      ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  if (end == ompt_scope_begin) {
    CHECK(!target->ptr);
    target->ptr = (void *)caller;
    open_constructs++;
  } else {
    CHECK(caller && target->ptr == caller);
    target->ptr = NULL;
    open_constructs--;
    regions += kind == ompt_target || kind == ompt_target_nowait;
  }
}

// Both ends come on one thread with nothing between them, while their construct is open.
static void pair(ompt_scope_endpoint_t end, ompt_data_t *target, ompt_id_t *operation) {
  CHECK(target->ptr && open_operation == (end == ompt_scope_begin ? NULL : operation));
  open_operation = end == ompt_scope_begin ? operation : NULL;
}

static void on_data(ompt_scope_endpoint_t end, ompt_data_t *target_task, ompt_data_t *target,
                    ompt_id_t *operation, ompt_target_data_op_t kind, void *from, int from_device,
                    void *to, int to_device, size_t bytes, const void *caller) {
  pair(end, target, operation);
  copies += end == ompt_scope_end && (kind == ompt_target_data_transfer_to_device ||
                                      kind == ompt_target_data_transfer_from_device);
}

static void on_submit(ompt_scope_endpoint_t end, ompt_data_t *target, ompt_id_t *operation,
                      unsigned teams) {
  pair(end, target, operation);
  kernels += end == ompt_scope_end;
}

static void report(void) {
  printf("%d regions, %d kernels, %d copies, %d open\n", regions, kernels, copies, open_constructs);
  fflush(stdout);
}

static void subscribe(ompt_set_callback_t set) {
  on_tool_end = report;
  ON(target_emi, on_target);
  ON(target_data_op_emi, on_data);
  ON(target_submit_emi, on_submit);
}
