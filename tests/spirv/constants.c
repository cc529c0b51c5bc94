// Two constants, of which one points to a variable.
#include <davit/device.h>

DAVIT_EXPORT DAVIT_GLOBAL int variable = 1;
DAVIT_EXPORT DAVIT_GLOBAL const long plain = 2;
DAVIT_EXPORT DAVIT_GLOBAL const struct { long number; DAVIT_GLOBAL int *address; } pointing = {3, &variable};

DAVIT_KERNEL(nothing, (int, unused)) {}
