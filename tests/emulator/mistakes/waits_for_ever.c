// error deadlock -
#include "../../mistakes/mistake.h"

int main(int count, char **arguments) {
  int flag = 0;
#pragma omp target parallel num_threads(64) map(flag)
  {
    if (omp_get_thread_num() == PICK(64, 63)) __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) {} // AT
  }
  CHECK(flag == 1);
}
