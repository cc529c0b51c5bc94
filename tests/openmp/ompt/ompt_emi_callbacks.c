// Each EMI callback has two ends, and what the tool stores at the first is there at the second.
#include "ompt_trace.h"
static uint64_t target_mark, operation_mark, marks = 1000;

static void pair(ompt_scope_endpoint_t end, uint64_t *stored, uint64_t *open) {
  CHECK(end == ompt_scope_begin ? !*open : *open && *stored == *open);
  *open = end == ompt_scope_begin ? *stored = ++marks : 0;
}

static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  CHECK(task && !operation_mark && (end == ompt_scope_end || target->value == 0));
  pair(end, &target->value, &target_mark);
  note_target(kind, end, device, caller);
}

static void on_data(ompt_scope_endpoint_t end, ompt_data_t *target_task, ompt_data_t *target, ompt_id_t *id, ompt_target_data_op_t op, void *from, int from_device, void *to, int to_device, size_t bytes, const void *caller) {
  CHECK(target->value == target_mark);
  pair(end, id, &operation_mark);
  if (end == ompt_scope_end) note_data(op, from_device, to, to_device, bytes, caller);
}

static void on_submit(ompt_scope_endpoint_t end, ompt_data_t *target, ompt_id_t *id, unsigned teams) {
  CHECK(target->value == target_mark && teams == 1);
  pair(end, id, &operation_mark);
  if (end == ompt_scope_end) note('k');
}

static void subscribe_to_operations(ompt_set_callback_t set) {
  ON(target_emi, on_target);
  ON(target_data_op_emi, on_data);
  ON(target_submit_emi, on_submit);
}
