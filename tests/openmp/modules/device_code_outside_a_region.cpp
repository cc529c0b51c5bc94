// An image's constructors, and threads that a region creates, may use OpenMP too.
#include "../../check.h"
#include <pthread.h>
#pragma omp begin declare target
static void *count_threads(void *total) {
  int count = 0;
  omp_set_num_threads(3);
#pragma omp parallel if (0) reduction(+ : count)
#pragma omp parallel for schedule(dynamic) reduction(+ : count)
  for (int i = 0; i < 10; i++) count += omp_get_num_threads();
  *(int *)total = count;
  return total;
}
struct Counts {
  int threads, device = omp_get_device_num();
  Counts() { count_threads(&threads); }
} counts;
#pragma omp end declare target
int main() {
  int in_constructor, device, in_thread;
#pragma omp target device(2) map(from : in_constructor, device, in_thread)
  {
    pthread_t thread;
    pthread_create(&thread, nullptr, count_threads, &in_thread), pthread_join(thread, nullptr);
    in_constructor = counts.threads, device = counts.device;
  }
  CHECK(in_constructor == 30 && in_thread == 30 && device == 2);
}
