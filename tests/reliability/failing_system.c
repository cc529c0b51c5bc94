// Preloaded, it fails the calls that davit makes of the C library: with -DHEAP its allocations,
// and otherwise the rest. What the loader allocates for an image, and the C library for a thread, is
// davit's too.
#define _GNU_SOURCE
#include "failing.h"
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define FROM_DAVIT is_davit(__builtin_return_address(0))

static int is_davit(void *caller) {
  struct dl_find_object found;
  return !_dl_find_object(caller, &found) && strstr(found.dlfo_link_map->l_name, "libdavit_core");
}

#ifdef HEAP
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static _Thread_local int is_for_davit __attribute__((tls_model("initial-exec")));

#define UNLESS_FAILED(call) ((is_for_davit || FROM_DAVIT) && fails(__func__) ? errno = ENOMEM, NULL : call)
#define FOR_DAVIT(call) ({ \
  int outer = is_for_davit; \
  is_for_davit = FROM_DAVIT; \
  __auto_type result = call; \
  is_for_davit = outer; \
  result; })

void *malloc(size_t bytes) { return UNLESS_FAILED(__libc_malloc(bytes)); }
void *calloc(size_t count, size_t bytes) { return UNLESS_FAILED(__libc_calloc(count, bytes)); }
void *realloc(void *old, size_t bytes) { return UNLESS_FAILED(__libc_realloc(old, bytes)); }
int posix_memalign(void **out, size_t align, size_t bytes) {
  void *block = UNLESS_FAILED(__libc_memalign(align, bytes));
  return block ? *out = block, 0 : ENOMEM;
}

void *dlopen(const char *path, int flags) {
  __auto_type real = REAL(dlopen);
  return path && !strncmp(path, "/proc/", 6) ? FOR_DAVIT(real(path, flags)) : real(path, flags);
}
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *data) {
  __auto_type real = REAL(pthread_create);
  return FOR_DAVIT(real(thread, attributes, body, data));
}
#else
#define FAILING(type, name, parameters, arguments, failure, code) \
  type name parameters { return FROM_DAVIT && fails(#name) ? errno = code, failure : REAL(name) arguments; }

FAILING(void *, mmap, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f), MAP_FAILED, ENOMEM)
FAILING(void *, mmap64, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f), MAP_FAILED, ENOMEM)
FAILING(int, munmap, (void *a, size_t b), (a, b), -1, ENOMEM)
FAILING(int, madvise, (void *a, size_t b, int c), (a, b, c), -1, EINVAL)
FAILING(int, memfd_create, (const char *a, unsigned b), (a, b), -1, EMFILE)
FAILING(ssize_t, readlink, (const char *a, char *b, size_t c), (a, b, c), -1, ENOENT)
FAILING(ssize_t, read, (int a, void *b, size_t c), (a, b, c), -1, EIO)
FAILING(int, sched_getaffinity, (pid_t a, size_t b, cpu_set_t *c), (a, b, c), -1, EINVAL)
FAILING(int, sched_setaffinity, (pid_t a, size_t b, const cpu_set_t *c), (a, b, c), -1, EPERM)
FAILING(int, sched_getcpu, (void), (), -1, ENOSYS)
FAILING(int, pthread_create, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d), EAGAIN, EAGAIN)

int open64(const char *, int, int);
FAILING(int, open64, (const char *a, int b, int c), (a, b, c), -1, EMFILE)

// The loader must have a message ready, so it is given a path that it cannot open.
void *dlopen(const char *path, int flags) {
  __auto_type real = REAL(dlopen);
  return FROM_DAVIT && fails("dlopen") ? real("/dev/null/failed", flags) : real(path, flags);
}

// Messages get through.
ssize_t write(int file, const void *bytes, size_t count) {
  return file != 2 && FROM_DAVIT && fails("write") ? errno = ENOSPC, -1 : REAL(write)(file, bytes, count);
}
#endif
