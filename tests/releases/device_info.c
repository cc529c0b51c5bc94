// Asks for a device's description as PyOMP does.
#include <stdio.h>
int __tgt_get_device_info(int device, void (*copy)(const void *text, size_t bytes));
static void print(const void *text, size_t bytes) { fwrite(text, 1, bytes, stdout); }
int main(void) {
#pragma omp target
  {}
  return !__tgt_get_device_info(0, print);
}
