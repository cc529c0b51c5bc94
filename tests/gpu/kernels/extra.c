/* Kernels for what only the GPU backends have to do. */
#include <davit/services.h>

typedef uint32_t (*function)(uint32_t);

DAVIT_EXPORT uint32_t thrice(uint32_t value) { return 3 * value; }
/* A cubin tells a function's address only through a variable. */
DAVIT_EXPORT function functions[2] = {0, thrice};

DAVIT_KERNEL(apply, (function, f), (uint32_t *, value)) { *value = f(*value); }

DAVIT_KERNEL(churn, (uint64_t, bytes), (uint32_t *, rounds)) {
  for (int i = 0; i < 20; i++) {
    void *memory = davit_malloc(bytes);
    *rounds += memory != 0;
    davit_free(memory);
  }
}

/* Each constructor and destructor appends a digit to the number at this address. */
DAVIT_EXPORT uint32_t *volatile log_address;
static void append(uint32_t digit) {
  if (log_address)
    *log_address = *log_address * 10 + digit;
}
__attribute__((constructor(1000))) static void second(void) { append(2); }
__attribute__((constructor(200))) static void first(void) { append(1); }
__attribute__((destructor)) static void last(void) { append(3); }
