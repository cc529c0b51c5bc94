// Does what its argument says, for the tests of how a checked program starts, prints and ends.
#define FIXED
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../mistake.h"

int main(int count, char **words) {
  const char *task = words[1];
  int value = 0;
#pragma omp target map(value)
  value = 1;

  if (!strcmp(task, "print"))
    for (int turn = 0; turn < 6; turn += 2) {
      printf("%d ", turn);
#pragma omp target
      printf("%d ", turn + 1);
    }
  if (!strcmp(task, "wait")) CHECK(wait(NULL) == -1);
  if (!strcmp(task, "exit")) {
#pragma omp target
    exit(9);
  }
  if (!strcmp(task, "fork")) {
    // Each process goes on with a copy of the device's data, and the child's mistake is found.
    int status = 0, pair[2] = {1, 0};
#pragma omp target enter data map(to : pair[0 : 1])
    int child = fork();
    if (child) wait(&status);
#pragma omp target map(pair[0 : 1]) map(from : value)
    value = ++pair[0], pair[!child] = 5;
    CHECK(value == 2 && status == 0);
#pragma omp target exit data map(from : pair[0 : 1])
  }
  if (!strcmp(task, "repeat-and-crash")) {
    for (int turn = 0; turn < 500; turn++) {
#pragma omp target map(to : value)
      value = 2;
    }
    raise(SIGSEGV);
  }
  if (!strcmp(task, "killed")) {
    int program = getpid();
#pragma omp target
    {
      printf("%d\n", getpid());
      fflush(NULL);
      kill(program, SIGKILL);
      sleep(30);
    }
  }
}
