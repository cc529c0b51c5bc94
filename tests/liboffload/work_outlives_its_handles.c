// Destroying a queue, a program or memory does not wait, and does not disturb work already queued.
#ifdef LIB
#include <davit/device.h>
DAVIT_KERNEL(copy_last, (char *, from), (char *, to)) { *to = from[(1 << 20) - 1]; }
#else
#include "common.h"
#include <unistd.h>
static _Atomic int go;
static void gate(void *unused) {
  while (!go) usleep(100);
}
static char late;
static void set_late(void *unused) {
  usleep(50000);
  late = 1;
}
static void queue_more(void *queue) {
  usleep(50000);
  OK(olLaunchHostFunction(queue, set_late, NULL));
}
int main(void) {
  start();
  ol_program_handle_t program = load(dev, "./libwork_outlives_its_handles.so");
  ol_queue_handle_t q;
  ol_event_handle_t done;
  char seen = 0, *successor;
  struct { char *from, *to; } args = {NULL, &seen};
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 1 << 20, (void **)&args.from));
  OK(olMemFill(NULL, args.from, 1, "a", 1 << 20));
  OK(olCreateQueue(dev, &q));
  OK(olLaunchHostFunction(q, gate, NULL));
  OK(LAUNCH(q, dev, kernel_of(program, "copy_last"), GRID(1, 1), args, from, to));
  OK(olCreateEvent(q, &done));
  OK(olDestroyQueue(q));
  OK(olDestroyProgram(program));
  OK(olMemFree(args.from));
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 1 << 20, (void **)&successor));
  OK(olMemFill(NULL, successor, 1, "b", 1 << 20));
  go = 1;
  OK(olSyncEvent(done));
  CHECK(seen == 'a');

  OK(olCreateQueue(other, &q));
  OK(olMemcpy(q, &seen, host, successor, dev, 1));
  OK(olLaunchHostFunction(q, queue_more, q));
  OK(olShutDown());
  CHECK(seen == 'b' && late);
}
#endif
