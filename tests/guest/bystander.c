// A program that does not offload. It prints what it can see of the way that it was started.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#ifdef LIB
__thread char scratch[100000];
#elif defined SMALL_LIB
static __thread long counter;
long count_up(void) { return ++counter; }
#elif defined USES_SMALL_LIB
long count_up(void);
int main(void) {
  // If the library's TLS is on the heap, its block comes next, 16 bytes into a page.
  for (void *block; block = malloc(sizeof(long)), free(block), ((long)block + 32) % 4096 != 16;) {}
  return count_up() != 1;
}
#else
#ifdef USES_LIB
extern __thread char scratch[];
#endif

static int print_name(struct dl_phdr_info *object, size_t bytes, void *unused) {
  return puts(object->dlpi_name) < 0;
}

int main(int count, char **arguments, char **variables) {
  char name[16];
  prctl(PR_GET_NAME, name);
  puts(name);
  for (int i = 0; i < count; i++) printf("[%s]\n", arguments[i]);
  for (; *variables; variables++)
    if (strstr(*variables, "TUNABLES") || strstr(*variables, "RESTART") || strstr(*variables, "SAN_"))
      puts(*variables);
  dl_iterate_phdr(print_name, NULL);
  printf("%d\n", dlsym(RTLD_DEFAULT, "__tgt_register_lib") || dlsym(RTLD_DEFAULT, "olInit"));
#ifdef _OPENMP
  printf("%d devices\n", omp_get_num_devices());
#endif
#ifdef USES_LIB
  printf("%d\n", scratch[count]);
#endif
}
#endif
