// One strided update for each name on the command line, which clang 22 describes only in part.
#include "../check.h"
#define CASE(name, directive, is_moved)                                               \
  if (!strcmp(argv[1], name)) {                                                       \
    _Pragma(directive)                                                                \
    for (int row = 0; row < 6; row++)                                                 \
      for (int i = 0; i < 8; i++) CHECK(m[row][i] == (is_moved));                     \
    return 0;                                                                         \
  }
enum { STEP = 2 };
static struct { int before, m[6][8]; } s;

int main(int argc, char **argv) {
  int(*m)[8] = s.m, *p = m[0], three = argc + 1, twenty = 10 * argc;
#pragma omp target enter data map(to : s)
#pragma omp target
  for (int i = 0; i < 48; i++) s.m[i / 8][i % 8] = 1;
  CASE("literal-step", "omp target update from(m[1:2:2][0:4])", (row == 1 || row == 3) && i < 4)
  CASE("named-step", "omp target update from(m[1:2:STEP][0:4])", (row == 1 || row == 3) && i < 4)
  CASE("only-step-that-fits", "omp target update from(m[1:2][2:3:2])", (row == 1 || row == 2) && i && i % 2 == 0)
  CASE("from-row-zero", "omp target update from(m[0:2:STEP][1:1])", (row == 0 || row == 2) && i == 1)
  CASE("member", "omp target update from(s.m[1:2:STEP][0:4])", (row == 1 || row == 3) && i < 4)
  CASE("short-length", "omp target update from(p[1:three:2])", row == 0 && i % 2 && i < 6)
  CASE("long-length", "omp target update from(p[1:twenty:2])", row < 5 && i % 2)
  CASE("after-member", "omp target update from(s.before) from(p[1:3:2])", row == 0 && i % 2 && i < 6)
  CASE("index", "omp target update from(m[1][2:3:2])", row == 1 && i && i % 2 == 0)
  return 2;
}
