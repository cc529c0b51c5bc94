// Host memory that is registered where a freed allocation once was is not taken for that one.
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>
int main(void) {
  const size_t page = 4096, too_large_to_pool = (size_t)1025 << 20;
  char *freed, *pinned;
  start();
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_HOST, too_large_to_pool, (void **)&freed));
  OK(olMemFree(freed));
  char *wanted = (char *)((uintptr_t)(freed + too_large_to_pool / 2) / page * page);
  GIVES(INVALID_ARGUMENT, "freed", olMemFill(NULL, wanted, 1, "x", page));
  CHECK(mmap(wanted, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == wanted);
  OK(olMemRegister(dev, wanted, page, 0, (void **)&pinned));
  OK(olMemFill(NULL, pinned, 1, "x", page));
  CHECK(wanted[page - 1] == 'x');
}
