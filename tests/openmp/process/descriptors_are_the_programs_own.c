// Not in the spec: the runtime keeps no descriptor, so a program may close them all, as a daemon
// does, and reuse their numbers.
#define _GNU_SOURCE
#include "../../check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>
static int region(int x, int device) {
#pragma omp target map(x) device(device)
  x++;
  return x;
}
#ifdef LIB
int in_library(int x) { return region(x, 0); }
#else
enum { FILES = 8 };

// A debugger opens each object by its name.
static int names_a_pipe(struct dl_phdr_info *object, size_t bytes, void *unused) {
  char target[5];
  return readlink(object->dlpi_name, target, 5) == 5 && !memcmp(target, "pipe:", 5);
}

int main(void) {
  closefrom(3);
  void *library = dlopen("./libdescriptors_are_the_programs_own.so", RTLD_NOW);
  CHECK(library && ((int (*)(int))dlsym(library, "in_library"))(1) == 2 && region(1, 0) == 2);
  for (int number = 3; number < 64; number++) CHECK(fcntl(number, F_GETFD) == -1);

  int pipes[FILES][2];
  for (int i = 0; i < FILES; i++) CHECK(pipe2(pipes[i], O_NONBLOCK) == 0);
  CHECK(!dl_iterate_phdr(names_a_pipe, NULL));
  dlclose(library);
  CHECK(region(1, 0) == 2 && region(2, 1) == 3);
  for (int i = 0; i < FILES; i++) {
    char got[2];
    CHECK(write(pipes[i][1], "x", 1) == 1 && read(pipes[i][0], got, 2) == 1);
    // Nothing else holds the end that is closed.
    CHECK(close(pipes[i][1]) == 0 && read(pipes[i][0], got, 1) == 0);
  }
}
#endif
