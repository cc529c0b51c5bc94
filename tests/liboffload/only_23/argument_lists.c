// Arguments land where the kernel's parameters are, which their sizes alone do not say.
typedef struct { int x, y; } pair;
#ifdef LIB
#include <davit/device.h>
DAVIT_KERNEL(sum, (char, a), (pair, b), (long double, c), (int *, to)) { *to = a + b.x + b.y + (int)c; }
struct block { int value, *to; };
void undescribed(const struct block *block) { *block->to = block->value; }
#else
#include "../common.h"
int main(void) {
  start();
  ol_program_handle_t program = load(dev, "./libargument_lists.so");
  ol_symbol_handle_t sum = kernel_of(program, "sum");
  int result = 0, *to = &result;
  void *values[] = {&(char){1}, &(pair){20, 300}, &(long double){4000}, &to};
  size_t sizes[] = {1, sizeof(pair), sizeof(long double), sizeof to};
  OK(olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, values, sizes));
  CHECK(result == 4321);

  GIVES(INVALID_ARGUMENT, "4 parameters, and 3", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 3, values, sizes));
  GIVES(INVALID_ARGUMENT, "both", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, values, NULL));
  GIVES(INVALID_ARGUMENT, "both", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, NULL, NULL));
  sizes[1] = 4;
  GIVES(INVALID_ARGUMENT, "argument 2 has 4 bytes", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, values, sizes));
  sizes[1] = SIZE_MAX;
  GIVES(INVALID_SIZE, "arguments", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, values, sizes));
  sizes[1] = sizeof(pair), values[1] = NULL;
  GIVES(INVALID_NULL_POINTER, "argument", olLaunchKernel(NULL, dev, sum, GRID(1, 1), NULL, 4, values, sizes));

  OK(olLaunchKernel(NULL, dev, kernel_of(program, "undescribed"), GRID(1, 1), NULL, 2, (void *[]){&(int){9}, &to}, (size_t[]){4, 8}));
  CHECK(result == 9);
}
#endif
