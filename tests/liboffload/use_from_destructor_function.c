// OffloadAPI.h: the library lives until the last olShutDown, even when that is in a destructor function.
#include "common.h"
__attribute__((destructor)) static void last(void) {
  char name[256];
  OK(olGetDeviceInfo(host, OL_DEVICE_INFO_NAME, sizeof name, name));
  ol_result_t r = olMemFree(NULL);
  CHECK(r && r->Code == OL_ERRC_INVALID_NULL_POINTER);
  OK(olShutDown());
  _Exit(0);
}
int main(void) {
  start();
  REFUSED(olMemFree(NULL));
  return 1; // the destructor gives the verdict
}
