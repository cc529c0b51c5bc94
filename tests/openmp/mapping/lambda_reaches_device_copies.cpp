// What a lambda captures by reference is, in a region, the device's copy; the host's lambda is unharmed.
#include "../../check.h"
int main() {
  int values[2] = {1, 2}, seen = 0;
  auto first = [&]() -> int & { return values[0]; };
#pragma omp target data map(to : values)
  {
    values[0] = -1;
#pragma omp target map(from : seen)
    seen = first()++;
    CHECK(seen == 1);
#pragma omp target map(from : seen) map(tofrom : first)
    seen = first();
    CHECK(seen == 2);
  }
  CHECK(&first() == values && values[0] == -1);
}
