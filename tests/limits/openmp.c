// openmp CASE NUMBER: takes one size, count or depth to that number, and checks the result.
#include "../check.h"

typedef struct Node {
  long value;
  struct Node *next;
} Node;
#pragma omp declare mapper(Node node) map(node, node.next[0 : 1])

typedef struct {
  char used, unused;
} Pair;
#pragma omp declare mapper(Pair pair) map(pair.used)

static char small[64];
static Pair few[64];

// A mapper is not applied within itself, so it goes one node along a ring.
static void ring(size_t count) {
  Node *nodes = calloc(count, sizeof *nodes);
  for (size_t i = 0; i < count; i++) nodes[i] = (Node){i + 1, &nodes[(i + 1) % count]};
  long second = 0;
#pragma omp target map(to : nodes[0 : 1]) map(from : second)
  second = nodes->next->value;
  CHECK(second == 1 % count + 1);
}

static void mapper_elements(size_t count) {
  Pair *pairs = calloc(count, sizeof *pairs);
#pragma omp target map(pairs[0 : count])
  pairs[count - 1].used = 7;
  CHECK(pairs[count - 1].used == 7);
}

static void mapper_past_its_array(size_t count) {
#pragma omp target enter data map(to : few[0 : count])
}

static void rows_of_a_mapper(size_t count) {
  Pair *pairs = few;
#pragma omp target update to(pairs[0 : count : 2])
}

// The section spans two mappings, so its rows are copied one by one.
static void rows(size_t count) {
  char *bytes = small;
#pragma omp target enter data map(to : bytes[0 : 32])
#pragma omp target enter data map(to : bytes[32 : 32])
  memset(small, 1, sizeof small);
#pragma omp target update from(bytes[0 : count : 2])
  CHECK(small[62] == 0 && small[63] == 1);
}

#define TIMES_30(x) x x x x x x x x x x x x x x x x x x x x x x x x x x x x x x
static void strided_dimensions(size_t count) {
  char most TIMES_30([1])[4] = {}, beyond TIMES_30([1])[1][4] = {};
#pragma omp target data map(to : most, beyond)
  {
    memset(most, 1, sizeof most);
    if (count == 31) {
#pragma omp target update from(most TIMES_30([0 : 1])[0 : 2 : 2])
    } else {
#pragma omp target update from(beyond TIMES_30([0 : 1])[0 : 1][0 : 2 : 2])
    }
  }
  CHECK(!memcmp(most, "\0\1\0\1", 4));
}

static void rectangle_dimensions(size_t rank) {
  size_t *ones = malloc(rank * sizeof *ones), *zeros = calloc(rank, sizeof *zeros);
  for (size_t i = 0; i < rank; i++) ones[i] = 1;
  char *on_device = omp_target_alloc(1, 0), byte = 7;
  CHECK(!omp_target_memcpy_rect(on_device, &byte, 1, rank, ones, zeros, zeros, ones, ones, 0, -1));
  CHECK(!omp_target_memcpy(small, on_device, 1, 0, 0, -1, 0) && small[0] == 7);
}

static void rectangle_side(size_t side) {
  size_t sides[] = {side, side, side}, zeros[3] = {};
  exit(-omp_target_memcpy_rect(small, small, 1, 3, sides, zeros, zeros, sides, sides, 0, -1));
}

static void mapped_bytes(size_t count) {
#pragma omp target enter data map(alloc : small[0 : count])
}

static void allocated_bytes(size_t count) { puts(omp_target_alloc(count, 0) ? "given" : "null"); }

// Associations take no device memory, so it is the table's own that runs out.
static void mappings(size_t count) {
  char *on_device = omp_target_alloc(1, 0);
  for (size_t i = 0; i < count; i++) CHECK(!omp_target_associate_ptr(small + 2 * i, on_device, 1, 0, 0));
}

static void teams(size_t count) {
  int formed = 0;
#pragma omp target teams num_teams(count) thread_limit(count) map(formed)
  if (omp_get_team_num() == 0) formed = omp_get_num_teams();
  CHECK(formed == count);
}

int main(int, char **words) {
  puts("started");
#define CASE(name) if (!strcmp(words[1], #name)) return name(strtoull(words[2], NULL, 0)), 0
  CASE(ring);
  CASE(mapper_elements);
  CASE(mapper_past_its_array);
  CASE(rows_of_a_mapper);
  CASE(rows);
  CASE(strided_dimensions);
  CASE(rectangle_dimensions);
  CASE(rectangle_side);
  CASE(mapped_bytes);
  CASE(allocated_bytes);
  CASE(mappings);
  CASE(teams);
  return 2;
}
