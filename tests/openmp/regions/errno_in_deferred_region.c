// errno works in a `nowait` region, before and after its first OpenMP call.
#include "../../check.h"
#include <errno.h>
int main(void) {
  int seen = 0;
  char text[] = "99999999999999999999999";
#pragma omp target nowait map(seen, text)
  {
    errno = 0;
    strtol(text + (omp_get_thread_num() < 0), NULL, 10);
    seen = errno;
  }
#pragma omp taskwait
  CHECK(seen == ERANGE);
}
