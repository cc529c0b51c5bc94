// Two queues of the ol* interface, one of which is sent the same bytes in every round.
#ifdef LIB
#include <davit/device.h>
DAVIT_KERNEL(add, (DAVIT_GLOBAL int *, sums), (DAVIT_GLOBAL int *, values)) {
  sums[davit_global_id(0)] += values[davit_global_id(0)];
}
#else
#include "../liboffload/common.h"

enum { N = 1 << 14, ROUNDS = 10 };
static int values[N], sums[N];

int main(void) {
  start();
  ol_symbol_handle_t add = kernel_of(load(dev, "libqueues.so"), "add");
  ol_queue_handle_t work, results;
  void *on[2];
  OK(olCreateQueue(dev, &work));
  OK(olCreateQueue(dev, &results));
  for (int i = 0; i < 2; i++) OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, sizeof sums, &on[i]));
  for (int i = 0; i < N; i++) values[i] = i;
  OK(olMemFill(work, on[0], 4, &(int){0}, sizeof sums));
  ol_code_location_t here = {"main", "queues.c", 1234, 1};
  for (int r = 0; r < ROUNDS; r++) {
    OK(olMemcpyWithCodeLoc(work, on[1], dev, values, host, sizeof values, &here));
    OK(olLaunchKernel(work, dev, add, on, sizeof on, GRID(N / 64, 64)));
  }
  OK(olSyncQueue(work));
  OK(olMemcpy(results, sums, host, on[0], dev, sizeof sums));
  OK(olSyncQueue(results));
  CHECK(sums[N - 1] == ROUNDS * (N - 1));
  for (int i = 0; i < 2; i++) OK(olMemFree(on[i]));
  OK(olShutDown());
}
#endif
