// The library that `davit check` preloads, and nothing else does. It tells the checker of host
// memory that is about to be given up, and notes the cores that the program started with.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Set by the checker once the program uses a device.
void (*_Atomic davit_check_on_free)(void *address, size_t bytes);
// It calls `resize`, which says how many of the bytes stay where they were.
void (*_Atomic davit_check_on_resize)(void *address, size_t bytes, size_t (*resize)(void *), void *request);
cpu_set_t davit_check_first_cores;

static void (*next_free)(void *);
static void *(*next_realloc)(void *, size_t);
static int (*next_munmap)(void *, size_t);
static void *(*next_mremap)(void *, size_t, size_t, int, ...);

// Other libraries' constructors may come first, and `dlsym` may free.
static void find_next(void) {
  static __thread __attribute__((tls_model("initial-exec"))) volatile int is_looking;
  if (is_looking) return;
  is_looking = 1;
  next_realloc = dlsym(RTLD_NEXT, "realloc");
  next_munmap = dlsym(RTLD_NEXT, "munmap");
  next_mremap = dlsym(RTLD_NEXT, "mremap");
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

struct request {
  void *address;
  size_t before, bytes;
  int flags;
  // For `mremap`, it first holds the address that was asked for.
  void *result;
};

static size_t resize_block(void *argument) {
  struct request *it = argument;
  it->result = next_realloc(it->address, it->bytes);
  if (it->result == it->address) return malloc_usable_size(it->result);
  return it->result || !it->bytes ? 0 : it->before;
}

void *realloc(void *address, size_t bytes) {
  if (!next_realloc) find_next();
  if (!address || !davit_check_on_resize) return next_realloc(address, bytes);
  struct request request = {.address = address, .before = malloc_usable_size(address), .bytes = bytes};
  davit_check_on_resize(address, request.before, resize_block, &request);
  return request.result;
}

static size_t resize_pages(void *argument) {
  struct request *it = argument;
  it->result = next_mremap(it->address, it->before, it->bytes, it->flags, it->result);
  if (it->result == MAP_FAILED) return it->before;
  size_t page = getpagesize();
  return it->result == it->address ? (it->bytes + page - 1) / page * page : 0;
}

void *mremap(void *address, size_t before, size_t bytes, int flags, ...) {
  if (!next_mremap) find_next();
  va_list rest;
  va_start(rest, flags);
  struct request request = {address, before, bytes, flags, flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL};
  va_end(rest);
  if (davit_check_on_resize) davit_check_on_resize(address, before, resize_pages, &request);
  else resize_pages(&request);
  return request.result;
}

int munmap(void *address, size_t bytes) {
  if (!next_munmap) find_next();
  if (davit_check_on_free) davit_check_on_free(address, bytes);
  return next_munmap(address, bytes);
}
