// Threads that share a core each keep their system thread, errno, rounding mode and exception across a
// barrier. One that is slow under a lock of the system's, or in a static's constructor, blocks no core for ever.
#include "../../check.h"
#include <cerrno>
#include <cfenv>
#include <mutex>
#include <pthread.h>
enum { THREADS = 9 };

#pragma omp begin declare target
static int slowly(int value) {
  for (volatile long spins = 0; spins < 20000000; spins = spins + 1) {}
  return value;
}
static int constructed_once() {
  static int calls, value = slowly(++calls);
  return value;
}
static void barrier() {
#pragma omp barrier
}
#pragma omp end declare target

int main() {
  int right = 0, guarded = 0;
  fesetround(FE_TOWARDZERO);
#pragma omp target map(right, guarded)
  {
    std::mutex mutex;
#pragma omp parallel num_threads(THREADS) reduction(+ : right)
    {
      int me = omp_get_thread_num(), mode = me % 2 ? FE_UPWARD : FE_DOWNWARD, caught = -1;
      bool is_right = fegetround() == FE_TOWARDZERO;
      pthread_t (*volatile self)() = pthread_self;
      pthread_t system_thread = self();
      try {
        try {
          throw me;
        } catch (int) {
          errno = me, fesetround(mode);
          barrier(), barrier();
          is_right &= errno == me && fegetround() == mode;
          throw;
        }
      } catch (int value) { caught = value; }
      fesetround(FE_TOWARDZERO);
      is_right &= constructed_once() == 1;
      {
        std::lock_guard<std::mutex> lock(mutex);
        guarded = me < 2 ? slowly(guarded + 1) : guarded + 1;
      }
      right += is_right && caught == me && pthread_equal(system_thread, self());
    }
  }
  CHECK(right == THREADS && guarded == THREADS);
}
