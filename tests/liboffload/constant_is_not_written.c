// A `const` variable can be read, but writing it is an error, also if it had to be relocated.
#ifdef LIB
long writable[2];
const long plain[2] = {1, 2};
long *const relocated[2] = {writable};
#else
#include "common.h"
static long *variable(ol_program_handle_t program, const char *name) {
  ol_symbol_handle_t symbol;
  long *at;
  OK(olGetSymbol(program, name, OL_SYMBOL_KIND_GLOBAL_VARIABLE, &symbol));
  OK(olGetSymbolInfo(symbol, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof at, &at));
  return at;
}

int main(void) {
  ol_queue_handle_t q;
  long value = 0;
  start();
  OK(olCreateQueue(dev, &q));
  ol_program_handle_t program = load(dev, "./libconstant_is_not_written.so");
  long *writable = variable(program, "writable"), *constants[] = {variable(program, "plain"), variable(program, "relocated")};
  for (int i = 0; i < 2; i++) {
    GIVES(INVALID_ARGUMENT, "read-only", olMemcpy(NULL, constants[i], dev, &value, host, 8));
    GIVES(INVALID_ARGUMENT, "read-only", olMemcpy(q, constants[i] + 1, dev, writable, dev, 8));
    GIVES(INVALID_ARGUMENT, "read-only", olMemFill(q, constants[i], 1, "x", 16));
  }
  OK(olMemcpy(NULL, writable, dev, constants[0] + 1, dev, 8));
  OK(olMemcpy(NULL, &value, host, writable, dev, 8));
  CHECK(value == 2);
}
#endif
