// Small copies are merged. They must move every byte that they should and no other.
#include "../check.h"

enum { NODES = 3000, THREADS = 4, ROUNDS = 300 };

struct node { int length, *values; char tag; };
#pragma omp declare mapper(struct node n) map(n, n.values[0 : n.length])

// The pointees overflow both the pack and the stage, and some are too large for either.
static void deep_copy(void) {
  struct node *nodes = calloc(NODES, sizeof *nodes);
  for (int i = 0; i < NODES; i++) {
    int length = i % 500 == 0 ? 70000 : i % 100 == 1 ? 5000 : 1 + i % 190;
    nodes[i] = (struct node){length, malloc(length * sizeof(int)), 'a'};
    for (int j = 0; j < length; j++)
      nodes[i].values[j] = i + j;
  }
#pragma omp target map(tofrom : nodes[0 : NODES])
  for (int i = 0; i < NODES; i++) {
    nodes[i].tag++;
    for (int j = 0; j < nodes[i].length; j++)
      nodes[i].values[j] *= 2;
  }
  for (int i = 0; i < NODES; i++) {
    CHECK(nodes[i].tag == 'b');
    for (int j = 0; j < nodes[i].length; j++)
      CHECK(nodes[i].values[j] == 2 * (i + j));
  }
}

// Neighbours on the device keep their values there, and on the host.
static void gaps(void) {
  int a = 1, b = 2, c = 3, sum = 0;
  struct { int x, y, z; } s = {10, 20, 30};
#pragma omp target enter data map(to : a, b, c, s)
  a = 4, b = -1, c = 6, s.x = 40, s.y = -1, s.z = 60;
#pragma omp target update to(a, c, s.x, s.z)
#pragma omp target map(from : sum) map(alloc : a, b, c, s)
  sum = a++ + b++ + c++ + s.x++ + s.y++ + s.z++;
#pragma omp target update from(s.x, s.z)
#pragma omp target exit data map(from : a, c) map(release : b, s)
  CHECK(sum == 132 && a == 5 && b == -1 && c == 7 && s.x == 41 && s.y == -1 && s.z == 61);
}

// Whichever region ends a mapping brings back the others' results too, whoever made it.
static void shared_results(void) {
  int counts[THREADS] = {0};
#pragma omp parallel num_threads(THREADS)
  for (int round = 0, me = omp_get_thread_num(); round < ROUNDS; round++) {
#pragma omp target map(tofrom : counts)
    counts[me]++;
  }
  for (int i = 0; i < THREADS; i++)
    CHECK(counts[i] == ROUNDS);
}

void *llvm_omp_target_alloc_host(size_t, int);
void llvm_omp_target_free_host(void *, int);

// The same, in a fixed order: the first region's kernel ends while a second one holds its mapping.
static void result_after_the_kernel(void) {
  int *stage = llvm_omp_target_alloc_host(sizeof *stage, 0), value = 1;
  *stage = 0;
#pragma omp target nowait map(tofrom : value) is_device_ptr(stage)
  {
    value += 10;
    __atomic_store_n(stage, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(stage, __ATOMIC_SEQ_CST) != 2)
      ;
  }
  while (__atomic_load_n(stage, __ATOMIC_SEQ_CST) != 1)
    ;
#pragma omp target enter data map(to : value)
  __atomic_store_n(stage, 2, __ATOMIC_SEQ_CST);
#pragma omp taskwait
  CHECK(value == 1);
  // The mapping has outlived its region, whose memory must not be used for another's.
  int other = 5;
#pragma omp target map(tofrom : other) map(alloc : value)
  value += other++;
#pragma omp target exit data map(from : value)
  CHECK(value == 16 && other == 6);
  llvm_omp_target_free_host(stage, 0);
}

int main(void) {
  deep_copy();
  gaps();
  shared_results();
  result_after_the_kernel();
}
