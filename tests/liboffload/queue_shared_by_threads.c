// OffloadAPI.h: work on a queue runs in order, one callback at a time. We expect that from many threads too.
#include "common.h"
#include <pthread.h>
static ol_queue_handle_t q;
static long calls; /* unguarded: the queue serializes callbacks */
static void count(void *mine) { calls++, ++*(int *)mine; }
static void *work(void *unused) {
  void *m;
  int mine = 0;
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, sizeof(int), &m));
  for (int i = 1; i <= 300; i++) {
    int out = 0;
    ol_event_handle_t e;
    OK(olMemFill(q, m, sizeof i, &i, sizeof i));
    OK(olMemcpy(q, &out, host, m, dev, sizeof out));
    OK(olLaunchHostFunction(q, count, &mine));
    OK(olCreateEvent(q, &e));
    OK(i & 1 ? olSyncEvent(e) : olSyncQueue(q));
    if (dev == host) OK(olMemcpy(NULL, &out, host, m, dev, sizeof out));
    CHECK(out == i && mine == i);
    OK(olDestroyEvent(e));
  }
  OK(olMemFree(m));
  return NULL;
}
int main(void) {
  pthread_t t[8];
  start();
  OK(olCreateQueue(dev, &q));
  for (int i = 0; i < 8; i++) pthread_create(&t[i], NULL, work, NULL);
  for (int i = 0; i < 8; i++) pthread_join(t[i], NULL);
  CHECK(calls == 2400);
}
