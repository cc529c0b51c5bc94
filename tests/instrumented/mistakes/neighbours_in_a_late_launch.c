// error data-race cells
#include "../../mistakes/mistake.h"

enum { N = 5000 };
int main(void) {
  static int cells[N], from[N];
  for (int i = 0; i < N; i++) from[i] = i;
  for (int step = 0; step < 10; step++) {
    from[3211] = step == 9 ? PICK(3210, 3211) : 3211;
#pragma omp target parallel for map(cells) map(to : from)
    for (int i = 0; i < N; i++) cells[i] = cells[from[i]] + 1; // AT
  }
  CHECK(cells[3211] == 10);
}
