// error out-of-bounds text
#include "mistake.h"

int main() {
  alignas(32) char storage[32] = {};
  char *text = storage;
#pragma omp target map(tofrom : text[0 : PICK(5, 6)])
  for (volatile int i = 0; i < 6; i = i + 1)
    text[i] = "hello"[i]; // AT
  CHECK(!strcmp(text, "hello"));
}
