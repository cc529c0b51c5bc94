// Strided updates move exactly their elements: in several dimensions, of bytes, of a struct's
// member, and with lengths that are not constants.
// Compilers: 22 or later. Earlier ones send a strided section of one dimension as contiguous.
#include "../../check.h"
#define AFTER_UPDATE(object, directive)                           \
  do {                                                            \
    memset(&object, 1, sizeof object);                            \
    omp_target_memset(omp_get_mapped_ptr(&object, 0), 0, sizeof object, 0); \
    _Pragma(directive)                                            \
  } while (0)
int main(int argc, char **argv) {
  int grid[6][8], line[12], *p = line, n = argc + 2;
  char bytes[4][6];
  struct { double before; int member[8]; } s;
#pragma omp target enter data map(alloc : grid, line, bytes, s)
  AFTER_UPDATE(grid, "omp target update from(grid[1:2:2][2:3:2])");
  for (int i = 0; i < 48; i++) CHECK(!grid[i / 8][i % 8] == ((i / 8 == 1 || i / 8 == 3) && i % 8 >= 2 && i % 2 == 0));
  AFTER_UPDATE(grid, "omp target update from(grid[(n ? 1 : 0):2:2u][2:3:2])");
  for (int i = 0; i < 48; i++) CHECK(!grid[i / 8][i % 8] == ((i / 8 == 1 || i / 8 == 3) && i % 8 >= 2 && i % 2 == 0));
  AFTER_UPDATE(grid, "omp target update from(grid[2:n][1:2])");
  for (int i = 0; i < 48; i++) CHECK(!grid[i / 8][i % 8] == (i / 8 >= 2 && i / 8 < 5 && i % 8 >= 1 && i % 8 < 3));
  AFTER_UPDATE(line, "omp target update from(p[2:n:3])");
  for (int i = 0; i < 12; i++) CHECK(!line[i] == (i == 2 || i == 5 || i == 8));
  AFTER_UPDATE(bytes, "omp target update from(bytes[2:2][1:2:3])");
  for (int i = 0; i < 24; i++) CHECK(!bytes[i / 6][i % 6] == (i / 6 >= 2 && i % 3 == 1));
  AFTER_UPDATE(s, "omp target update from(s.member[1:3:2])");
  for (int i = 0; i < 8; i++) CHECK(!s.member[i] == (i == 1 || i == 3 || i == 5));
}
