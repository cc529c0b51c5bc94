// Does what its argument says, each at the worst moment for the checker. `LIB` is a library that
// holds the moment after `realloc` open.
#ifdef LIB
#include <stddef.h>
void *__libc_realloc(void *, size_t);
void (*after_realloc)(void);

void *realloc(void *address, size_t bytes) {
  void *result = __libc_realloc(address, bytes);
  if (after_realloc && bytes == 12345) after_realloc();
  return result;
}
#else
#define _GNU_SOURCE
#define FIXED
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../mistake.h"

extern void (*after_realloc)(void);
enum { LARGE = 64 << 20 };
static _Atomic int is_done;
static char *_Atomic mapped;
static pthread_t other;

// As `dlclose` does, it frees while it holds the lock of the loader's list.
static int free_some(struct dl_phdr_info *info, size_t size, void *unused) {
  for (int i = 0; i < 100; i++) {
    void *volatile block = malloc(8);
    free(block);
  }
  return 1;
}

static void *free_under_the_loader(void *unused) {
  while (!is_done) dl_iterate_phdr(free_some, NULL), usleep(1);
  return NULL;
}

// The checker looks for the host's changes to whatever a region uses.
static void *use_mapping(void *unused) {
  char *data = mapped;
#pragma omp target map(alloc : data[0 : 64])
  {}
  return NULL;
}

// The pause only gives a checker that does not wait for `realloc` the time to crash.
static void start_using_mapping(void) {
  pthread_create(&other, NULL, use_mapping, NULL);
  usleep(100000);
}

int main(int count, char **words) {
  const char *task = words[1];
  if (!strcmp(task, "loader")) {
    int twice[4] = {0}, *again = twice; // Listed twice, as clang 19 lists a struct.
    pthread_create(&other, NULL, free_under_the_loader, NULL);
    for (int turn = 0; turn < 300; turn++) {
#pragma omp target data map(to : twice) map(from : again[0 : 4])
      {}
    }
    is_done = 1;
    pthread_join(other, NULL);
  }
  if (!strcmp(task, "realloc")) {
    char *block = calloc(LARGE, 1), *data = mapped = block + LARGE / 2;
#pragma omp target enter data map(to : data[0 : 64])
    after_realloc = start_using_mapping;
    CHECK(realloc(block, 12345));
    pthread_join(other, NULL);
  }
  if (!strcmp(task, "mremap")) {
    char *block = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *data = mapped = block + LARGE / 2;
#pragma omp target enter data map(to : data[0 : 64])
    CHECK(mremap(block, LARGE, 4096, 0) == block);
    use_mapping(NULL);
  }
  if (!strcmp(task, "heap")) {
#pragma omp target
    {
      // Too large for the thread's cache, so glibc notices with its arena locked.
      void *volatile block = malloc(5000), *volatile next = malloc(5000);
      free(block);
      free(block);
    }
  }
}
#endif
