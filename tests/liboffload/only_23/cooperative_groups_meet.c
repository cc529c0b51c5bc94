// The groups of a cooperative launch can wait for each other, on several queues at once.
#ifdef LIB
#include <davit/device.h>
DAVIT_KERNEL(meet, (unsigned *, arrived)) {
  __atomic_fetch_add(arrived, 1, __ATOMIC_SEQ_CST);
  davit_barrier();
  while (__atomic_load_n(arrived, __ATOMIC_SEQ_CST) < davit_group_count(0) * davit_group_size(0)) sched_yield();
}
#else
#include "../common.h"
int main(void) {
  start();
  ol_symbol_handle_t meet = kernel_of(load(dev, "./libcooperative_groups_meet.so"), "meet");
  bool is_supported = false;
  uint32_t most = 0, arrived[4] = {0};
  OK(olGetDeviceInfo(dev, OL_DEVICE_INFO_COOPERATIVE_LAUNCH_SUPPORT, sizeof is_supported, &is_supported));
  OK(olGetKernelMaxCooperativeGroupCount(dev, meet, GRID(1, 8), &most));
  CHECK(is_supported && most > 0);
  ol_kernel_launch_prop_t properties[] = {{OL_KERNEL_LAUNCH_PROP_TYPE_IS_COOPERATIVE, &(bool){true}}, OL_KERNEL_LAUNCH_PROP_END};
  ol_queue_handle_t queues[4];
  uint32_t *counter;
#define MEET(queue, groups) olLaunchKernel(queue, dev, meet, GRID(groups, 8), properties, 1, (void *[]){&counter}, (size_t[]){8})
  for (int i = 0; i < 4; i++) {
    counter = &arrived[i];
    OK(olCreateQueue(dev, &queues[i]));
    OK(MEET(queues[i], most));
  }
  for (int i = 0; i < 4; i++) {
    OK(olSyncQueue(queues[i]));
    CHECK(arrived[i] == most * 8);
  }
  GIVES(INVALID_SIZE, "at once", MEET(queues[0], most + 1));
  properties[0].type = 7;
  GIVES(INVALID_ENUMERATION, "launch property", MEET(NULL, 1));
}
#endif
