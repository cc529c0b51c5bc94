// A `nowait` region may call an OpenMP routine in a catch block and then rethrow to its own outer handler.
#include "../../check.h"
int main() {
  int caught = 0, thread = -1;
#pragma omp target nowait map(caught, thread)
  try {
    try { throw 42; } catch (...) { thread = omp_get_thread_num(); throw; }
  } catch (int value) { caught = value; }
#pragma omp taskwait
  CHECK(caught == 42);
}
