// Freed memory is refused while it is unused, but not once something else lives at its address.
#ifdef LIB
char table[64];
#else
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>
void *omp_target_alloc(size_t bytes, int device);
void omp_target_free(void *memory, int device);
enum { PAGE = 4096 };

static void is_refused(char *at) {
  char byte;
  GIVES(INVALID_ARGUMENT, "freed", olMemFill(NULL, at, 1, "x", 1));
  GIVES(INVALID_ARGUMENT, "freed", olMemcpy(NULL, &byte, host, at, dev, 1));
}

static void is_accepted(char *at) {
  char byte = 0;
  OK(olMemcpy(NULL, at, dev, "y", host, 1));
  OK(olMemcpy(NULL, &byte, host, at, dev, 1));
  CHECK(byte == 'y');
}

static char *map_page_at(char *address) {
  char *page = (char *)((uintptr_t)address / PAGE * PAGE);
  CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page);
  return page;
}

static void reused_by_the_system(void) {
  const size_t too_large_to_pool = (size_t)1025 << 20;
  char *freed, *pinned;
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_HOST, too_large_to_pool, (void **)&freed));
  OK(olMemFree(freed));
  is_refused(freed + too_large_to_pool / 2);
  char *page = map_page_at(freed + too_large_to_pool / 2);
  is_accepted(page);
  is_refused(page + PAGE);
  OK(olMemRegister(dev, page, PAGE, 0, (void **)&pinned));
  OK(olMemFill(NULL, pinned, 1, "x", PAGE));
  CHECK(page[PAGE - 1] == 'x');
}

static void reused_by_openmp(void) {
  char *freed;
  OK(olMemAlloc(dev, OL_ALLOC_TYPE_DEVICE, 4 << 20, (void **)&freed));
  OK(olMemFree(freed));
  is_refused(freed);
  char *again = omp_target_alloc(4 << 20, 0);
  CHECK(again == freed);
  is_accepted(again);
  omp_target_free(again, 0);
  is_refused(freed);
}

static void reused_after_a_program(void) {
  ol_program_handle_t program = load(dev, "./libfreed_addresses_come_back.so");
  ol_symbol_handle_t table;
  char *at;
  OK(olGetSymbol(program, "table", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &table));
  OK(olGetSymbolInfo(table, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof at, &at));
  OK(olDestroyProgram(program));
  is_refused(at);
  map_page_at(at);
  is_accepted(at);
}

int main(void) {
  start();
  reused_by_the_system();
  reused_by_openmp();
  reused_after_a_program();
}
#endif
