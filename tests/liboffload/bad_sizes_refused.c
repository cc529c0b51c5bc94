// Misuse: zero or impossible allocation sizes and a zero or uneven fill pattern give error codes.
#include "common.h"
int main(void) {
  void *m;
  ol_queue_handle_t q;
  start();
  REFUSED(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 0, &m));
  REFUSED(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, (size_t)1 << 60, &m));
  REFUSED(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, SIZE_MAX, &m));
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 64, &m));
  OK(olCreateQueue(dev, &q));
  REFUSED(olMemFill(q, m, 3, "abc", 64));
  REFUSED(olMemFill(q, m, 0, "abc", 64));
}
