// libomp frees its own blocks as it ends, some of them on pages that a `nowait` region has copied.
#define FIXED
#include "../mistake.h"

int main(void) {
  for (int bytes = 8; bytes < 1 << 16; bytes *= 2) {
    char *data = calloc(bytes, 1);
#pragma omp target nowait map(tofrom : data[0 : bytes])
    data[0] = 1;
#pragma omp taskwait
    CHECK(data[0] == 1);
  }
}
