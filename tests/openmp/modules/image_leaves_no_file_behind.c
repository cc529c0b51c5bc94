// Not in the spec: a finished program leaves no file holding its device image.
#include "../../check.h"
#include <sys/wait.h>
#include <unistd.h>
#pragma omp begin declare target
int marker = 1;
#pragma omp end declare target
int main(void) {
  int ends[2], status;
  char path[512] = "", line[700], self[512] = "";
  CHECK(pipe(ends) == 0 && readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  if (fork() == 0) {
    uintptr_t at, lo, hi;
#pragma omp target map(from : at)
    at = (uintptr_t)&marker;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
      if (sscanf(line, "%lx-%lx", &lo, &hi) == 2 && lo <= at && at < hi) sscanf(line, "%*s %*s %*s %*s %*s %511[^\n]", path);
    exit(write(ends[1], path, sizeof path) != sizeof path);
  }
  CHECK(wait(&status) > 0 && status == 0 && read(ends[0], path, sizeof path) == sizeof path);
  CHECK(strncmp(path, "/", 1) || !strcmp(path, self) || access(path, F_OK) != 0);
}
