// Threads that libomp has never met race to the first region, and each gets whole pairs.
#include "../../tool.h"
#include <pthread.h>
static _Atomic int initialized, ended;
static _Thread_local int mine;

static void on_initialize(int device, const char *type, ompt_device_t *handle, ompt_function_lookup_t lookup, const char *text) { initialized++; }
static void on_target(ompt_target_t kind, ompt_scope_endpoint_t end, int device, ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *target, const void *caller) {
  CHECK(initialized == 1 && task && target->ptr == (end == ompt_scope_begin ? NULL : &mine));
  target->ptr = &mine;
  ended += end == ompt_scope_end;
}
static void subscribe(ompt_set_callback_t set) {
  ON(device_initialize, on_initialize);
  ON(target_emi, on_target);
}
static void *offload(void *unused) {
  for (int round = 0, x = 0; round < 200; round++) {
#pragma omp target map(x)
    x++;
  }
  return NULL;
}

int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, offload, NULL);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  CHECK(ended == 800);
}
