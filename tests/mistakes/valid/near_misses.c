// Valid code that looks like each kind of mistake. It has no finding.
#define FIXED
#include "../mistake.h"

struct Padded {
  double value;
  int tag;
};
struct Bits {
  unsigned low : 3, high : 5;
};

static void padding_and_bit_fields_are_not_unwritten_data(void) {
  struct Padded padded[40];
  struct Bits bits;
  long double wide;
#pragma omp target map(from : padded, bits, wide)
  {
    for (int i = 0; i < 40; i++) padded[i].value = padded[i].tag = i;
    bits.low = 1, bits.high = 2, wide = 3;
  }
  CHECK(padded[39].tag == 39 && bits.low == 1 && bits.high == 2 && wide == 3);
}

static void string_routines_read_around_their_data(void) {
  for (int size = 1; size < 70; size += 3) {
    char *text = calloc(size + 1, 1), *word = text + 1;
    memset(word, 'a', size - 1);
    size_t length;
#pragma omp target map(to : word[0 : size]) map(from : length)
    length = strlen(word) + (strchr(word, 'b') != NULL);
    CHECK(length == size - 1);
    free(text);
  }
}

static void scratch_is_written_then_read(void) {
  double scratch[3000], sum = 0;
#pragma omp target data map(alloc : scratch)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 3000; i++) scratch[i] = 1;
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < 3000; i++) sum += scratch[i];
  }
  CHECK(sum == 3000);
}

static void the_host_changes_only_what_the_device_does_not_read(void) {
  char flags[8] = {0};
  int data[64] = {0}, got = 0;
#pragma omp target data map(tofrom : flags, data)
  {
    flags[1] = 1, data[5] = 1, data[6] = 1;
#pragma omp target map(got)
    {
      data[6] = 0;
      got = ((volatile char *)flags)[0] + ((volatile int *)data)[4] + ((volatile int *)data)[6];
    }
  }
  CHECK(got == 0);
}

static void pointers_are_carried_but_not_followed(void) {
  int *host = malloc(4), is_set = 0, *data = calloc(100, sizeof *data);
#pragma omp target map(is_set) map(data[50 : 50])
  is_set = host != NULL, data[50] = data[99] = 1;
  CHECK(is_set && data[50] == 1);
  free(host), free(data);
}

static void threads_share_a_device(void) {
#pragma omp parallel for num_threads(3)
  for (int job = 0; job < 30; job++) {
    long count = job, *cells = calloc(10 + job, sizeof *cells);
#pragma omp target teams distribute parallel for map(count, cells[0 : 10 + job]) device(job % 2)
    for (int i = 0; i < 10 + job; i++) {
#pragma omp atomic
      count += ++cells[i];
    }
    CHECK(count == 10 + 2 * job && cells[9 + job] == 1);
    free(cells);
  }
}

static void data_moves_between_devices(void) {
  enum { COUNT = 200001 };
  int host = omp_get_initial_device(), *data = malloc(COUNT * sizeof *data);
  for (int i = 0; i < COUNT; i++) data[i] = i;
  size_t bytes = COUNT * sizeof *data;
  int *one = omp_target_alloc(bytes, 0), *other = omp_target_alloc(bytes, 1);
  omp_target_memcpy(one, data, bytes, 0, 0, 0, host);
  omp_target_memcpy(other, one, bytes, 0, 0, 1, 0);
  memset(data, 0, bytes);
  omp_target_memcpy(data, other, bytes, 0, 0, host, 1);
  for (int i = 0; i < COUNT; i++) CHECK(data[i] == i);
  omp_target_free(one, 0), omp_target_free(other, 1), free(data);
}

static void mappings_outnumber_the_guard_pages(void) {
  enum { COUNT = 3000 };
  long *cells = calloc(4 * COUNT, sizeof *cells), *last = cells + 4 * (COUNT - 1);
  for (long *cell = cells; cell <= last; cell += 4) {
#pragma omp target enter data map(to : cell[0 : 3])
  }
#pragma omp target
  last[2] = 5;
  for (long *cell = cells; cell <= last; cell += 4) {
#pragma omp target exit data map(from : cell[0 : 3])
  }
  CHECK(last[2] == 5);
}

static int kept[4];

__attribute__((destructor)) static void a_destructor_unmaps(void) {
#pragma omp target exit data map(delete : kept)
}

int main(void) {
#pragma omp target enter data map(to : kept)
  padding_and_bit_fields_are_not_unwritten_data();
  string_routines_read_around_their_data();
  scratch_is_written_then_read();
  the_host_changes_only_what_the_device_does_not_read();
  pointers_are_carried_but_not_followed();
  threads_share_a_device();
  data_moves_between_devices();
  mappings_outnumber_the_guard_pages();
}
