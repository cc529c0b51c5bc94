// OffloadAPI.h: a program copies its image, and its kernel and global are found by name. Assumes a CPU
// device takes an x86-64 shared object; the kernel has no arguments, so no calling convention is assumed.
#ifdef LIB
int answer = 7;
void kernel(void) { answer *= 6; }
#else
#include "common.h"
int main(void) {
  static char image[1 << 20];
  FILE *f = fopen("./libprogram_kernel_and_global.so", "rb");
  CHECK(f);
  size_t size = fread(image, 1, sizeof image, f);
  ol_program_handle_t p;
  ol_symbol_handle_t k, g;
  ol_kernel_launch_size_args_t one = {1, {1, 1, 1}, {1, 1, 1}, 0};
  void *at;
  int out = 0;
  start();
  OK(olCreateProgram(dev, image, size, &p));
  memset(image, 0, size);
  OK(olGetSymbol(p, "kernel", OL_SYMBOL_KIND_KERNEL, &k));
  OK(olGetSymbol(p, "answer", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &g));
  REFUSED(LAUNCH_EMPTY(NULL, dev, g, &one));
  OK(LAUNCH_EMPTY(NULL, dev, k, &one));
  OK(olGetSymbolInfo(g, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof at, &at));
  OK(olMemcpy(NULL, &out, host, at, dev, sizeof out));
  CHECK(out == 42);
  OK(olDestroyProgram(p));
}
#endif
