/* A variable and a function for the host to look up. */
#include <davit/device.h>

DAVIT_EXPORT DAVIT_GLOBAL uint32_t table[4] = {1, 2, 3, 4};

DAVIT_EXPORT __attribute__((noinline)) uint32_t twice(uint32_t value) { return 2 * value; }

DAVIT_KERNEL(double_table) { table[davit_global_id(0)] = twice(table[davit_global_id(0)]); }
