// Asking for a symbol's address finds a variable first, then a function; a name that is neither is NOT_FOUND.
#ifdef LIB
int twice(int x) { return 2 * x; }
#else
#include "common.h"
int main(void) {
  ol_symbol_handle_t s;
  int (*twice)(int) = NULL;
  start();
  ol_program_handle_t p = load(dev, "./libaddress_of_function_symbol.so");
  OK(olGetSymbol(p, "twice", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &s));
  OK(olGetSymbolInfo(s, OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS, sizeof twice, &twice));
  CHECK(twice && twice(21) == 42); /* on the CPU device the host can call it */
  ol_result_t missing = olGetSymbol(p, "thrice", OL_SYMBOL_KIND_GLOBAL_VARIABLE, &s);
  CHECK(missing && missing->Code == OL_ERRC_NOT_FOUND && strstr(missing->Details, "thrice"));
}
#endif
