// soak SECONDS: 16 threads map, launch, load and unload libraries, and share queues, all at random.
// It fails on a wrong value, on a thread that makes no progress, and on a resource that grows.
// It needs ./kernels.so, and soak_library.c as ./library0.so to ./library3.so.
#define _GNU_SOURCE
#include "../liboffload/common.h"
#include <dlfcn.h>
#include <glob.h>
#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 16, DEVICES = 2, QUEUES = 4, LIBRARIES = 4, TABLE = 20000, MOST = 600000 };
enum { WARM_UP_ROUNDS = 400, SAMPLES = 20, PATIENCE_SECONDS = 60 };

struct worker {
  unsigned seed;
  int *values;
  _Atomic long rounds;
  _Atomic int activity;
};

static struct worker workers[THREADS];
static struct { int length, *values; } table;
static ol_queue_handle_t queues[QUEUES];
static ol_symbol_handle_t kernels[DEVICES];

static int below(struct worker *me, int limit) { return rand_r(&me->seed) % limit; }

// A multiple of 8. The sizes lie on both sides of each limit at which copies change their way.
static int some_length(struct worker *me) {
  static const int lengths[] = {8, 200, 1024, 1032, 8192, 8200, 40000};
  return below(me, 50) ? lengths[below(me, 7)] : MOST;
}

static void count_from(int first, int *values, int length) {
  for (int i = 0; i < length; i++) values[i] = first + i;
}

static void check_counts_from(int first, const int *values, int length) {
  for (int i = 0; i < length; i++) CHECK(values[i] == first + i);
}

static void small_regions(struct worker *me, int device) {
  int start = below(me, 1000), pair[2] = {start, 0};
  for (int i = 0; i < 20; i++) {
#pragma omp target map(tofrom : pair) device(device)
    pair[0]++, pair[1] += i;
  }
  CHECK(pair[0] == start + 20 && pair[1] == 190);
}

// The threads race to create and to end the same mappings.
static void shared_table(struct worker *me, int device) {
  int index = below(me, TABLE), seen = -1;
#pragma omp target map(to : table, table.values[0 : TABLE]) map(from : seen) device(device)
  seen = table.values[index] + table.length;
  CHECK(seen == index + TABLE);
}

static void data_constructs(struct worker *me, int device) {
  int length = some_length(me), first = below(me, 1000), *values = me->values;
  count_from(first, values, length);
#pragma omp target enter data map(to : values[0 : length]) device(device)
  values[0] = first - 1;
#pragma omp target update to(values[0 : 1]) device(device)
#pragma omp target device(device)
  for (int i = 0; i < length; i++) values[i] += i ? 1 : 2;
#pragma omp target exit data map(from : values[0 : length]) device(device)
  CHECK(!omp_target_is_present(values, device));
  check_counts_from(first + 1, values, length);
}

static void deferred_regions(struct worker *me, int device) {
  int value = below(me, 1000), start = value;
  for (int i = 0; i < 4; i++) {
#pragma omp target map(tofrom : value) nowait depend(inout : value) device(device)
    value = 2 * value + i;
  }
#pragma omp taskwait
  CHECK(value == 16 * start + 11);
}

static void parallel_region(struct worker *me, int device) {
  long length = some_length(me), sum = 0;
#pragma omp target parallel for num_threads(2) reduction(+ : sum) device(device)
  for (long i = 0; i < length; i++) sum += i;
  CHECK(sum == length * (length - 1) / 2);
}

static void memory_routines(struct worker *me, int device) {
  int length = some_length(me), first = below(me, 1000), bytes = length * sizeof(int);
  int *near = omp_target_alloc(bytes, device), *far = omp_target_alloc(bytes, 1 - device);
  count_from(first, me->values, length);
  CHECK(!omp_target_memcpy(near, me->values, bytes, 0, 0, device, omp_get_initial_device()));
  CHECK(!omp_target_memcpy(far, near, bytes, 0, 0, 1 - device, device));
  memset(me->values, 0, bytes);
  CHECK(!omp_target_memcpy(me->values, far, bytes, 0, 0, omp_get_initial_device(), 1 - device));
  omp_target_free(near, device), omp_target_free(far, 1 - device);
  check_counts_from(first, me->values, length);
}

static void library(struct worker *me, int device) {
  char name[32];
  int value = below(me, 1000);
  snprintf(name, sizeof name, "./library%d.so", below(me, LIBRARIES));
  void *handle = dlopen(name, RTLD_NOW);
  CHECK(handle && ((int (*)(int, int))dlsym(handle, "compute"))(value, device) == 2 * value + 42);
  CHECK(!dlclose(handle));
}

static void raise_flag(void *flag) { *(int *)flag = 1; }

// Launches on one queue, and copies the result back on another.
static void pipeline(struct worker *me, ol_device_handle_t device, ol_symbol_handle_t kernel,
                     ol_queue_handle_t first, ol_queue_handle_t second) {
  int length = some_length(me), start = below(me, 1000), flag = 0;
  void *memory;
  ol_event_handle_t event;
  count_from(start, me->values, length);
  OK(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, length * sizeof(int), &memory));
  OK(olMemcpy(first, memory, device, me->values, host, length * sizeof(int)));
  OK(olLaunchKernel(first, device, kernel, &memory, sizeof memory, GRID(length / 8, 8)));
  OK(olCreateEvent(first, &event));
  OK(olWaitEvents(second, &event, 1));
  OK(olMemcpy(second, me->values, host, memory, device, length * sizeof(int)));
  OK(olMemFree(memory));
  OK(olLaunchHostFunction(second, raise_flag, &flag));
  OK(olDestroyEvent(event));
  OK(olSyncQueue(second));
  CHECK(flag);
  for (int i = 0; i < length; i++) CHECK(me->values[i] == 3 * (start + (i ^ 7)));
}

static void shared_queues(struct worker *me, int device) {
  ol_queue_handle_t first = queues[device + DEVICES * below(me, QUEUES / DEVICES)];
  pipeline(me, device ? other : dev, kernels[device], first, queues[below(me, QUEUES)]);
}

static char image[1 << 16];
static size_t image_bytes;

static void own_queue_and_program(struct worker *me, int device) {
  ol_device_handle_t handle = device ? other : dev;
  ol_program_handle_t program;
  ol_queue_handle_t queue;
  OK(olCreateProgram(handle, image, image_bytes, &program));
  OK(olCreateQueue(handle, &queue));
  pipeline(me, handle, kernel_of(program, "reverse"), queue, queues[below(me, QUEUES)]);
  OK(olDestroyQueue(queue));
  OK(olDestroyProgram(program));
}

#define ACTIVITY(name) {#name, name}
static struct {
  const char *name;
  void (*run)(struct worker *, int device);
  _Atomic long count;
} activities[] = {
    ACTIVITY(small_regions),   ACTIVITY(shared_table),    ACTIVITY(data_constructs),
    ACTIVITY(deferred_regions), ACTIVITY(parallel_region), ACTIVITY(memory_routines),
    ACTIVITY(library),         ACTIVITY(shared_queues),   ACTIVITY(own_queue_and_program),
};
enum { ACTIVITIES = sizeof activities / sizeof *activities };

// The workers hold it to read. Resources are counted while they are all between two rounds.
static pthread_rwlock_t running = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void *work(void *worker) {
  for (struct worker *me = worker;; me->rounds++) {
    pthread_rwlock_rdlock(&running);
    me->activity = below(me, ACTIVITIES);
    activities[me->activity].run(me, below(me, DEVICES));
    activities[me->activity].count++;
    pthread_rwlock_unlock(&running);
  }
}

// Aborts, so that a core file or a debugger shows where.
static void *watch(void *unused) {
  for (long seen[THREADS] = {0};;) {
    sleep(PATIENCE_SECONDS);
    for (int i = 0; i < THREADS; seen[i] = workers[i].rounds, i++)
      if (workers[i].rounds == seen[i])
        fprintf(stderr, "thread %d hangs in or after %s\n", i, activities[workers[i].activity].name), abort();
  }
}

static long count_files(const char *pattern) {
  glob_t found;
  CHECK(!glob(pattern, GLOB_NOSORT, NULL, &found));
  long count = found.gl_pathc;
  globfree(&found);
  return count;
}

static long count_lines(const char *path) {
  long count = 0;
  FILE *file = fopen(path, "r");
  for (int next; (next = getc(file)) != EOF;) count += next == '\n';
  fclose(file);
  return count;
}

static long resident_kib(void) {
  long size, pages;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%ld %ld", &size, &pages) == 2);
  fclose(file);
  return pages * 4;
}

// The allowance is for pools and for libomp's threads, which grow to the most that was ever in use.
static struct { const char *name; long allowance, samples[SAMPLES]; } resources[] = {
    {"resident KiB", 16384}, {"heap KiB", 4096}, {"descriptors", 4}, {"threads", 4}, {"mapped regions", 40}};
enum { RESOURCES = sizeof resources / sizeof *resources };

static void sample(int number) {
  malloc_trim(0);
  long now[RESOURCES] = {resident_kib(), mallinfo2().uordblks >> 10, count_files("/proc/self/fd/*"),
                         count_files("/proc/self/task/*"), count_lines("/proc/self/maps")};
  for (int i = 0; i < RESOURCES; i++) resources[i].samples[number] = now[i];
}

// Compares the least of the last quarter of the samples with the most of the second quarter.
static bool is_flat(int resource) {
  long *samples = resources[resource].samples, early = 0, late = samples[SAMPLES - 1];
  for (int i = 0; i < SAMPLES / 4; i++) {
    if (samples[SAMPLES / 4 + i] > early) early = samples[SAMPLES / 4 + i];
    if (samples[SAMPLES - 1 - i] < late) late = samples[SAMPLES - 1 - i];
  }
  bool is_flat = late <= early + resources[resource].allowance;
  printf("%s %s:", resources[resource].name, is_flat ? "flat" : "GROWS");
  for (int i = 0; i < SAMPLES; i++) printf(" %ld", samples[i]);
  puts("");
  return is_flat;
}

static void prepare(void) {
  FILE *file = fopen("./kernels.so", "rb");
  CHECK(file && (image_bytes = fread(image, 1, sizeof image, file)) && !fclose(file));
  start();
  for (int i = 0; i < DEVICES; i++) kernels[i] = kernel_of(load(i ? other : dev, "./kernels.so"), "reverse");
  for (int i = 0; i < QUEUES; i++) OK(olCreateQueue(i % DEVICES ? other : dev, &queues[i]));
  table.values = malloc((table.length = TABLE) * sizeof(int));
  count_from(0, table.values, TABLE);
  // libomp 19 fails an assertion if it starts its helper threads while another thread forks.
  deferred_regions(&workers[0], 0);
}

int main(int count, char **arguments) {
  pthread_t thread;
  CHECK(count == 2 && atoi(arguments[1]) > 0);
  prepare();
  for (int i = 0; i < THREADS; i++) {
    workers[i].seed = i;
    workers[i].values = calloc(MOST, sizeof(int));
    CHECK(!pthread_create(&thread, NULL, work, &workers[i]));
  }
  CHECK(!pthread_create(&thread, NULL, watch, NULL));
  for (int i = 0; i < THREADS; i++)
    while (workers[i].rounds < WARM_UP_ROUNDS) usleep(10000);
  for (int number = 0; number < SAMPLES; number++) {
    usleep(atoi(arguments[1]) * (1000000L / SAMPLES));
    pthread_rwlock_wrlock(&running);
    sample(number);
    if (number + 1 < SAMPLES) pthread_rwlock_unlock(&running);
  }
  bool passes = true;
  for (int i = 0; i < ACTIVITIES; i++) printf("%s: %ld\n", activities[i].name, (long)activities[i].count);
  for (int i = 0; i < RESOURCES; i++) passes &= is_flat(i);
  return !passes;
}
