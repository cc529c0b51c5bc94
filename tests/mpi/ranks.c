// One rank of a job, in the role that the argument names. It needs no MPI library.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "../check.h"

static int device_of_a_region(void) {
  int device = -1;
#pragma omp target map(from : device)
  device = omp_get_device_num();
  return device;
}

static void *on_another_thread(void *device) {
  *(int *)device = device_of_a_region();
  return NULL;
}

static void print_device(void) {
  int device = device_of_a_region(), of_thread;
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, on_another_thread, &of_thread) && !pthread_join(thread, NULL));
  CHECK(device == omp_get_default_device() && device == of_thread);
#pragma omp parallel num_threads(2)
  CHECK(device_of_a_region() == device);
  printf("%d\n", device);
}

// After a parallel region and a large copy, no thread is allowed beyond the rank's one core.
static void stay_on_one_core(int binds_itself) {
  cpu_set_t given, of_thread;
  if (binds_itself) {
    CPU_ZERO(&given);
    CPU_SET(sched_getcpu(), &given);
    CHECK(!sched_setaffinity(0, sizeof given, &given));
  }
  CHECK(!sched_getaffinity(0, sizeof given, &given) && CPU_COUNT(&given) == 1);
  enum { N = 16 << 20 };
  char *data = calloc(N, 1);
  int threads = 0;
#pragma omp target teams distribute parallel for map(data[0 : N]) reduction(max : threads)
  for (int i = 0; i < N; i++) data[i] = 1, threads = omp_get_num_teams() * omp_get_num_threads();
  CHECK(threads == 1 && data[N - 1] == 1);
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));)
    CHECK(!sched_getaffinity(atoi(task->d_name), sizeof of_thread, &of_thread) && CPU_EQUAL(&given, &of_thread));
}

// Like MPI_Init, it returns once all the ranks have started.
static void wait_for_ranks(int count) {
  int file = open("started", O_WRONLY | O_CREAT | O_APPEND, 0600);
  CHECK(write(file, "x", 1) == 1);
  while (lseek(file, 0, SEEK_END) < count) usleep(1000);
}

// The arguments are the role and, if the ranks must overlap, their number.
int main(int argc, char **argv) {
  if (argc > 2) wait_for_ranks(atoi(argv[2]));
  if (!strcmp(argv[1], "device")) print_device();
  else if (!strcmp(argv[1], "bound")) stay_on_one_core(0);
  else if (!strcmp(argv[1], "binds-itself")) stay_on_one_core(1);
  else if (!strcmp(argv[1], "mistaken")) {
    int never_written[1], copy;
#pragma omp target map(alloc : never_written) map(from : copy)
    copy = never_written[0];
  } else if (!strcmp(argv[1], "slow")) {
    device_of_a_region();
    sleep(3);
    puts("finished");
  } else if (!strcmp(argv[1], "waits")) {
    device_of_a_region();
    fclose(fopen("waiting", "w"));
    pause();
  } else if (!strcmp(argv[1], "crashes")) {
    device_of_a_region();
    while (access("waiting", F_OK)) usleep(1000);
    abort();
  } else
    CHECK(!strcmp(argv[1], "idle"));
}
