// A libomp that was built without libomptarget runs a task again for as long as it has a handle.
#define _GNU_SOURCE
#include "../check.h"
#include <dlfcn.h>

int __kmpc_global_thread_num(void *);
void **__kmpc_omp_get_target_async_handle_ptr(int);

int __tgt_target_kernel(void *site, long device, int teams, int threads, void *region, void *arguments) {
  __typeof__(&__tgt_target_kernel) real = dlsym(RTLD_NEXT, __func__);
  void **handle = __kmpc_omp_get_target_async_handle_ptr(__kmpc_global_thread_num(NULL));
  CHECK(!real(site, device, teams, threads, region, arguments) && *handle);
  for (int runs = 0; *handle; runs++)
    CHECK(runs < 1000 && !real(site, device, teams, threads, region, arguments));
  return 0;
}

int main(void) {
  int runs = 0;
#pragma omp target nowait map(runs)
  runs++;
#pragma omp taskwait
  CHECK(runs == 1);
}
