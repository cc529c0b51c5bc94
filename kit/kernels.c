/* The kernels of the trials that use the C API, and of the benchmark's bare driver calls. */
#include <davit/services.h>

DAVIT_EXPORT uint32_t thrice(uint32_t value) { return 3 * value; }
/* A cubin tells a function's address only through a variable. */
DAVIT_EXPORT uint32_t (*functions[])(uint32_t) = {0, thrice};

typedef uint32_t (*function)(uint32_t);
DAVIT_KERNEL(apply, (uint64_t *, out), (function, f)) { *out = f(14); }

DAVIT_KERNEL(allocate, (uint64_t *, out), (uint64_t, bytes)) {
  volatile char *memory = davit_malloc(bytes);
  if (memory) {
    memory[0] = 20, memory[bytes - 1] = 22;
    *out = memory[0] + memory[bytes - 1];
    davit_free((void *)memory);
  }
}

DAVIT_KERNEL(ask, (uint64_t *, out), (uint64_t, opcode)) { *out = davit_rpc_call(opcode, 0, 0, 0); }

DAVIT_KERNEL(print, (uint64_t *, out), (uint64_t, unused)) {
  davit_printf(".");
  davit_atomic_add((uint32_t *)out, 1);
}

DAVIT_KERNEL(add, (int *, values)) { values[0] += 1, values[1] += 2, values[2] += 3; }
