// OffloadAPI.h: olLaunchHostFunction enqueues, so it returns before the callback does; an event completes
// only after earlier work; olWaitEvents holds a second queue back.
#include "common.h"
#include <unistd.h>
static _Atomic int go, first_done, in_order;
static void blocked(void *unused) {
  for (int i = 0; i < 1500 && !go; i++) usleep(1000);
  CHECK(go);
  first_done = 1;
}
static void after(void *unused) { in_order = first_done; }
int main(void) {
  start();
  ol_queue_handle_t a, b;
  ol_event_handle_t e;
  bool done = true;
  OK(olCreateQueue(dev, &a));
  OK(olCreateQueue(dev, &b));
  OK(olLaunchHostFunction(a, blocked, NULL));
  OK(olCreateEvent(a, &e));
  OK(olWaitEvents(b, &e, 1));
  OK(olLaunchHostFunction(b, after, NULL));
  OK(olGetEventInfo(e, OL_EVENT_INFO_IS_COMPLETE, sizeof done, &done));
  CHECK(!done);
  go = 1;
  OK(olSyncQueue(b));
  CHECK(in_order);
}
