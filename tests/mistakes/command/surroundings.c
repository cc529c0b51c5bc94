// Does what its argument says, for the tests of what `davit check` needs of the process around it.
#define FIXED
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../mistake.h"

#if defined FREEING_LIB
void release(void *block) { free(block); }
#elif defined DEVICE_LIB
int answer(void) { return 42; }
#elif defined USES_DEVICE_LIB
int answer(void);
// Only the image is linked with the library, so the host never loads it.
#pragma omp begin declare variant match(device = {kind(nohost)})
static int ask(void) { return answer(); }
#pragma omp end declare variant
static int ask(void) { return 0; }

int main(void) {
  int value = 0;
#pragma omp target map(from : value)
  value = ask();
  CHECK(value == 42);
}
#else
void *llvm_omp_target_alloc_shared(size_t, int);

// Stands in for the C library's, on a system that gives 32 MiB of shared memory in all.
int shmget(int key, size_t bytes, int flags) {
  static size_t total;
  if (total + bytes > 32 << 20) return errno = ENOSPC, -1;
  total += bytes;
  return syscall(SYS_shmget, key, bytes, flags);
}

void (*volatile stored_early)(void *) = free;

int main(int count, char **words) {
  const char *task = words[1];
  void (*volatile release)(void *) = !strcmp(task, "free-by-constant") ? stored_early : free;
  int value = 0, *data = calloc(100, sizeof *data);
#pragma omp target map(value)
  value = 1;

  if (!strcmp(task, "shared")) {
    int *shared = llvm_omp_target_alloc_shared(1 << 20, 0);
    CHECK(shared);
#pragma omp target is_device_ptr(shared)
    shared[1000] = 7;
    CHECK(shared[1000] == 7 && !llvm_omp_target_alloc_shared(40 << 20, 0));
  }
  if (!strcmp(task, "free-in-plugin")) release = dlsym(dlopen(words[2], RTLD_LAZY), "release");
  if (!strncmp(task, "free", 4)) {
#pragma omp target enter data map(to : data[0 : 100])
    release(data);
  }
  if (!strcmp(task, "loop"))
    for (int turn = 0; turn < 40; turn++) {
      usleep(atoi(words[2]));
#pragma omp target map(data[0 : 100])
      data[turn]++;
    }
}
#endif
