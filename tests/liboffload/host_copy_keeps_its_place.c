// A copy from host to host on a queue runs after the work before it.
#include "common.h"
static int source, target, may_write;
static void write_source(void *unused) {
  while (!__atomic_load_n(&may_write, __ATOMIC_ACQUIRE)) {}
  source = 7;
}
int main(void) {
  ol_queue_handle_t q;
  start();
  OK(olCreateQueue(dev, &q));
  OK(olLaunchHostFunction(q, write_source, NULL));
  OK(olMemcpy(q, &target, host, &source, host, sizeof target));
  __atomic_store_n(&may_write, 1, __ATOMIC_RELEASE);
  OK(olSyncQueue(q));
  CHECK(target == 7);
}
