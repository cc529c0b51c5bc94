// Each program here has one mistake, which -DFIXED corrects. Its first line gives the finding's
// severity, kind and variable; `// AT` marks the finding's line.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef FIXED
#define PICK(faulty, fixed) fixed
// Only the fixed program must compute the right answer.
#define CHECK(c) \
  if (!(c)) fprintf(stderr, "line %d: %s\n", __LINE__, #c), exit(1)
#else
#define PICK(faulty, fixed) faulty
#define CHECK(c) (void)(c)
#endif
