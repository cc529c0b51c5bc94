// Threads may all make first use of every device at once, sharing read-only data.
#include "../../check.h"
#include <pthread.h>
static int table[256];
static pthread_barrier_t gate;
static void *work(void *arg) {
  int me = (int)(intptr_t)arg;
  pthread_barrier_wait(&gate);
  for (int i = 0; i < 2000; i++) {
    int got = -1, k = (i + me) % 256;
#pragma omp target device((me + i) % omp_get_num_devices()) map(to : table) map(from : got)
    got = table[k];
    CHECK(got == 3 * k);
  }
  return 0;
}
int main(void) {
  pthread_t t[16];
  for (int i = 0; i < 256; i++) table[i] = 3 * i;
  pthread_barrier_init(&gate, 0, 16);
  for (intptr_t i = 0; i < 16; i++) pthread_create(&t[i], 0, work, (void *)i);
  for (int i = 0; i < 16; i++) pthread_join(t[i], 0);
  for (int d = 0; d < omp_get_num_devices(); d++) CHECK(!omp_target_is_present(table, d));
}
