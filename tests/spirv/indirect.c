// Calls a function through the address that the host found.
#include <davit/device.h>

DAVIT_EXPORT DAVIT_GLOBAL int offset = 100;
DAVIT_EXPORT int add_offset(int value) { return value + offset; }

DAVIT_KERNEL(call, (uint64_t, function), (DAVIT_GLOBAL int *, value)) {
  *value = ((int (*)(int))function)(*value);
}
