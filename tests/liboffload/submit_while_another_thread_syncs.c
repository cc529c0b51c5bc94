// A thread waiting in olSyncQueue does not keep others from submitting, and the queue serves on afterwards.
#include "common.h"
#include <pthread.h>
#include <unistd.h>
static ol_queue_handle_t q;
static _Atomic int submitted, ran;
static void until_submitted(void *unused) {
  for (int i = 0; i < 1500 && !submitted; i++) usleep(1000);
  CHECK(submitted);
}
static void count(void *unused) { ran++; }
static void *waiter(void *unused) {
  OK(olSyncQueue(q));
  return NULL;
}
int main(void) {
  pthread_t t;
  start();
  OK(olCreateQueue(dev, &q));
  OK(olLaunchHostFunction(q, until_submitted, NULL));
  pthread_create(&t, NULL, waiter, NULL);
  usleep(100000);
  OK(olLaunchHostFunction(q, count, NULL));
  submitted = 1;
  pthread_join(t, NULL);
  OK(olLaunchHostFunction(q, count, NULL));
  OK(olSyncQueue(q));
  CHECK(ran == 2);
}
