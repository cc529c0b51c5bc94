// A failure that no call ever reports is printed, whether its queue is destroyed or shut down.
#ifdef LIB
#include <davit/device.h>
DAVIT_KERNEL(give_up, (const char *, why)) { davit_cpu_fail(why); }
#else
#include "../common.h"
int main(void) {
  const char *reasons[] = {"destroyed", "shut down"};
  ol_queue_handle_t q;
  start();
  ol_symbol_handle_t kernel = kernel_of(load(dev, "./libunwatched_failure.so"), "give_up");
  for (int i = 0; i < 2; i++) {
    OK(olCreateQueue(dev, &q));
    OK(olLaunchKernel(q, dev, kernel, &reasons[i], sizeof *reasons, GRID(1, 1)));
    for (bool done = false; !done;) OK(olQueryQueue(q, &done));
    if (i == 0) OK(olDestroyQueue(q));
  }
  OK(olShutDown());
}
#endif
