// warning data-race found
#include "../../mistakes/mistake.h"

int main(void) {
  int found = 0;
#pragma omp target teams distribute parallel for map(found)
  for (int i = 0; i < 100; i++)
    if (i % 7 == 0) {
#ifdef FIXED
#pragma omp atomic write
#endif
      found = 1; // AT
    }
  CHECK(found);
}
