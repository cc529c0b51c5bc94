// Misuse: an image cut short is not valid, and olCreateProgram gives an error code.
#include "common.h"
int main(void) {
  static char image[1024]; /* the start of this executable */
  FILE *f = fopen("/proc/self/exe", "rb");
  CHECK(f && fread(image, 1, sizeof image, f) == sizeof image);
  start();
  for (size_t n = 1; n <= sizeof image; n *= 2) {
    bool valid = false;
    ol_program_handle_t p;
    CHECK(olIsValidBinary(dev, image, n, &valid) || !valid);
    REFUSED(olCreateProgram(dev, image, n, &p));
  }
}
