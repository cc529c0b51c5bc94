// A child can do what another thread of its parent was in the middle of. The argument says what.
#include "../check.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
void *llvm_omp_target_lock_mem(void *, size_t, int);
void llvm_omp_target_unlock_mem(void *, int);

static const char *what;
static _Atomic int stop;

static void act(void) {
  static char bytes[100];
  int x = 0;
  omp_interop_t object;
  if (!strcmp(what, "uid")) {
    CHECK(omp_get_uid_from_device(0));
  } else if (!strcmp(what, "pin")) {
    CHECK(llvm_omp_target_lock_mem(bytes, sizeof bytes, 0));
    llvm_omp_target_unlock_mem(bytes, 0);
  } else if (!strcmp(what, "warn")) {
    llvm_omp_target_unlock_mem(bytes, 0);
  } else if (!strcmp(what, "interop")) {
#pragma omp interop init(target : object)
    CHECK(omp_get_interop_int(object, omp_ipr_device_num, &x) == 0);
#pragma omp interop destroy(object)
  } else {
#pragma omp target map(tofrom : x)
    x++;
    CHECK(x == 1);
  }
}

static void *repeat(void *unused) {
  while (!stop) act();
  return 0;
}

int main(int count, char **arguments) {
  pthread_t thread;
  what = arguments[1];
  act();
  pthread_create(&thread, 0, repeat, 0);
  for (int i = 0, status; i < 200; i++) {
    if (fork() == 0) alarm(20), act(), _Exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
  stop = 1;
  pthread_join(thread, 0);
}
