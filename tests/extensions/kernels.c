/* The device side of host.cu. */
#include <davit/device.h>

DAVIT_KERNEL(add, (uint8_t, small), (DAVIT_GLOBAL uint32_t *, values), (uint32_t, large)) {
  values[davit_global_id(1) * davit_global_size(0) + davit_global_id(0)] += small + large;
}

/* In clang 23's layout the first looks like clang 22's, and in clang 22's the second like 23's. */
#ifdef __x86_64__
int printf(const char *, ...);
DAVIT_KERNEL(bytes, (uint8_t, first), (uint8_t, second)) { printf("%d %d\n", first, second); }
DAVIT_KERNEL(neighbours, (const char *, first), (const char *, second)) { printf("%s %s\n", first, second); }
#endif
