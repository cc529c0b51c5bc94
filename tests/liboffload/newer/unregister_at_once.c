// Unregistering reaches a GPU's driver at once, even while a queue is busy.
#include "../common.h"
#include <unistd.h>
static _Atomic int go;
static void gate(void *unused) {
  while (!go) usleep(100);
}
static bool first(ol_device_handle_t device, void *gpu) {
  *(ol_device_handle_t *)gpu = device;
  return false;
}
int main(void) {
  static _Alignas(4096) char page[4096];
  ol_device_handle_t gpu;
  ol_queue_handle_t q;
  void *pinned;
  start();
  OK(olIterateDevices(first, &gpu));
  OK(olCreateQueue(dev, &q));
  OK(olLaunchHostFunction(q, gate, NULL));
  for (int i = 0; i < 2; i++) {
    OK(olMemRegister(gpu, page, sizeof page, 0, &pinned));
    OK(olMemUnregister(gpu, page));
  }
  go = 1;
  OK(olShutDown());
}
