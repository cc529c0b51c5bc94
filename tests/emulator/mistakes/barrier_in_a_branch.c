// error divergent-barrier -
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
  int seen[64];
#pragma omp target parallel num_threads(64) map(from : seen)
  {
    int me = omp_get_thread_num();
    seen[me] = me;
    if (PICK(me < 32, count)) {
#pragma omp barrier // AT
    }
  }
  CHECK(seen[63] == 63);
}
