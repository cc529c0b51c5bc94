// Misuse: a handle of the wrong kind gives an error code (the header has INVALID_PLATFORM and INVALID_QUEUE).
#include "common.h"
int main(void) {
  ol_platform_backend_t b;
  start();
  REFUSED(olGetPlatformInfo((ol_platform_handle_t)host, OL_PLATFORM_INFO_BACKEND, sizeof b, &b));
  REFUSED(olSyncQueue((ol_queue_handle_t)host));
}
