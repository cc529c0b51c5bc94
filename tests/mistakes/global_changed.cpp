// warning stale-read physics::scale
#include "mistake.h"

namespace physics {
#pragma omp begin declare target
double scale = 1;
#pragma omp end declare target
} // namespace physics

int main() {
  double got = 0;
  physics::scale = 2;
#pragma omp target update to(physics::scale) if (PICK(0, 1))
#pragma omp target map(from : got)
  got = physics::scale; // AT
  CHECK(got == 2);
}
