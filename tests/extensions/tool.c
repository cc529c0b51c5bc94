// An OMPT tool in a library of its own.
#include "../tool.h"
static void on_submit(ompt_id_t target, ompt_id_t id, unsigned teams) { puts("kernel"); }
static void subscribe(ompt_set_callback_t set) {
  ON(target_submit, on_submit);
}
