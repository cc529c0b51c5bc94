// error data-race last
#include "../../mistakes/mistake.h"

int main(void) {
  int last = 0;
#pragma omp target parallel for schedule(dynamic) map(last) PICK(, lastprivate(last))
  for (int i = 0; i < 100; i++) last = i; // AT
  CHECK(last == 99);
}
