// The library that `davit check` preloads, and nothing else does. It tells the checker of host
// memory that is about to be given up, and notes the cores that the program started with.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

// Set by the checker once the program uses a device.
void (*_Atomic davit_check_on_free)(void *address, size_t bytes);
cpu_set_t davit_check_first_cores;

static void (*next_free)(void *);
static void *(*next_realloc)(void *, size_t);
static int (*next_munmap)(void *, size_t);

// Other libraries' constructors may come first, and `dlsym` may free.
static void find_next(void) {
  static __thread __attribute__((tls_model("initial-exec"))) volatile int is_looking;
  if (is_looking) return;
  is_looking = 1;
  next_realloc = dlsym(RTLD_NEXT, "realloc");
  next_munmap = dlsym(RTLD_NEXT, "munmap");
  next_free = dlsym(RTLD_NEXT, "free");
  is_looking = 0;
}

__attribute__((constructor)) static void start(void) {
  find_next();
  sched_getaffinity(0, sizeof davit_check_first_cores, &davit_check_first_cores);
}

void free(void *address) {
  if (!next_free) find_next();
  if (address && davit_check_on_free) davit_check_on_free(address, malloc_usable_size(address));
  if (next_free) next_free(address);
}

void *realloc(void *address, size_t bytes) {
  if (!next_realloc) find_next();
  size_t before = address && davit_check_on_free ? malloc_usable_size(address) : 0;
  void *result = next_realloc(address, bytes);
  // What lies beyond the new size of a block that stays is given up too.
  size_t kept = result == address ? malloc_usable_size(result) : result || !bytes ? 0 : before;
  if (kept < before) davit_check_on_free((char *)address + kept, before - kept);
  return result;
}

int munmap(void *address, size_t bytes) {
  if (!next_munmap) find_next();
  if (davit_check_on_free) davit_check_on_free(address, bytes);
  return next_munmap(address, bytes);
}
