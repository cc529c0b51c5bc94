// Reading a device image, for the kit's host programs.
#include <stdio.h>
#include <stdlib.h>

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), _Exit(1)))

static char image[1 << 20];

// Gives its size.
static size_t read_image(const char *path) {
  FILE *file = fopen(path, "rb");
  CHECK(file);
  size_t bytes = fread(image, 1, sizeof image, file);
  CHECK(feof(file) && !fclose(file));
  return bytes;
}
