// OffloadAPI.h: olMemAlloc, olMemFill, olMemcpy and olGetMemInfo work on a device that olIterateDevices lists.
#include "common.h"
int main(void) {
  start();
  ol_queue_handle_t q;
  for (ol_alloc_type_t t = OL_ALLOC_TYPE_HOST; t < OL_ALLOC_TYPE_LAST; t++) {
    void *m, *base;
    char out[13] = "";
    OK(olMemAlloc(dev, t, 12, &m));
    OK(olCreateQueue(dev, &q));
    OK(olMemFill(q, m, 3, "abc", 12));
    OK(olSyncQueue(q));
    OK(olMemcpy(NULL, out, host, m, dev, 12));
    CHECK(!strcmp(out, "abcabcabcabc"));
    OK(olGetMemInfo((char *)m + 5, OL_MEM_INFO_BASE, sizeof base, &base));
    CHECK(base == m);
    OK(olMemFree(m));
    OK(olDestroyQueue(q));
  }
  OK(olShutDown());
}
