// Misuse: a destroyed queue or event gives an error code (the header has INVALID_QUEUE and INVALID_EVENT).
#include "common.h"
int main(void) {
  ol_queue_handle_t q;
  ol_event_handle_t e;
  start();
  OK(olCreateQueue(dev, &q));
  OK(olCreateEvent(q, &e));
  OK(olSyncQueue(q));
  OK(olDestroyEvent(e));
  REFUSED(olSyncEvent(e));
  REFUSED(olDestroyEvent(e));
  OK(olDestroyQueue(q));
  REFUSED(olSyncQueue(q));
  REFUSED(olDestroyQueue(q));
}
