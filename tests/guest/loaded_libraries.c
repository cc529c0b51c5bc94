// Each library that the runtime or an image brings in is paid for at the start of every program.
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

int main(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  const char *unused[] = {"libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"};
  for (int i = 0; i < 3; i++)
    if (dlopen(unused[i], RTLD_LAZY | RTLD_NOLOAD)) return fprintf(stderr, "%s is loaded\n", unused[i]);
  return on_host;
}
