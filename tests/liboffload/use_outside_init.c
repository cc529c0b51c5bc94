// OffloadAPI.h: calls before olInit or after the last olShutDown return OL_ERRC_UNINITIALIZED; olInit counts and restarts.
#include "common.h"
static void closed(void) {
  ol_result_t r = olIterateDevices(pick, NULL);
  CHECK(r && r->Code == OL_ERRC_UNINITIALIZED);
}
int main(void) {
  for (int i = 0; i < 3; i++) {
    closed();
    start();
    OK(olInit());
    OK(olShutDown());
    OK(olIterateDevices(pick, NULL));
    OK(olShutDown());
  }
  closed();
  REFUSED(olShutDown());
}
