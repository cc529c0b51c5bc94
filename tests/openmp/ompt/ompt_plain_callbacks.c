// The plain callbacks come in order, and each construct and operation has a number of its own.
#include "ompt_trace.h"
static ompt_id_t current, newest;

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_id_t id, const void *caller) {
  CHECK(task && (end == ompt_scope_begin ? !current && id > newest : id == current));
  if (end == ompt_scope_begin) newest = id;
  current = end == ompt_scope_begin ? id : 0;
  note_target(kind, end, device, caller);
}

static void on_data(ompt_id_t target, ompt_id_t id, ompt_target_data_op_t op, void *from, int from_device, void *to, int to_device, size_t bytes, const void *caller) {
  CHECK(target == current && id > newest);
  newest = id;
  note_data(op, from_device, to, to_device, bytes, caller);
}

static void on_submit(ompt_id_t target, ompt_id_t id, unsigned teams) {
  CHECK(target == current && id > newest && teams == 1);
  newest = id;
  note('k');
}

static void subscribe_to_operations(ompt_set_callback_t set) {
  ON(target, on_target);
  ON(target_data_op, on_data);
  ON(target_submit, on_submit);
}
