// Decides which calls a shim fails. FAIL_FIRST and FAIL_LAST give their numbers, counted from 1.
// Without them none fails, and the name of each call is printed.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

static long first_failure, last_failure;

__attribute__((constructor)) static void read_settings(void) {
  if (getenv("FAIL_FIRST")) first_failure = atol(getenv("FAIL_FIRST")), last_failure = atol(getenv("FAIL_LAST"));
}

static int fails(const char *name) {
  static _Atomic long calls;
  long number = ++calls;
  struct iovec line[] = {{"call ", 5}, {(char *)name, strlen(name)}, {"\n", 1}};
  if (!first_failure) writev(2, line, 3);
  return first_failure <= number && number <= last_failure;
}
