// Marks each steady-state region on standard error, between the calls that the test driver traces.
#include "../check.h"

enum { WARM_UP = 4, REGIONS = 200 };

#define REPEAT(name)                                                                               \
  for (int i = -WARM_UP; fprintf(stderr, "region %s\n", i >= 0 && i < REGIONS ? name : "-"), i < REGIONS; i++)

double global;

#ifdef WITH_RPC_CLIENT
// As in an image that links the GPU C library.
char __llvm_rpc_client[552];
#pragma omp declare target(__llvm_rpc_client)
#endif

int main(void) {
  int a = 0, b = 0, c = 0;
  char *heap = calloc(1, 1);
  REPEAT("three scalars") {
#pragma omp target map(tofrom : a, b, c)
    a += 1, b += 2, c += 3;
  }
  REPEAT("stack, heap and global") {
#pragma omp target map(tofrom : a, heap[0 : 1], global)
    a += 1, heap[0] ^= 1, global += 1;
  }
#pragma omp target data map(tofrom : a, b, c)
  REPEAT("already present") {
#pragma omp target map(tofrom : a, b, c)
    a += 1, b += 2, c += 3;
  }
  // Once a second thread has used the device, no region keeps its mappings to itself.
#pragma omp parallel num_threads(2)
#pragma omp target
  ;
  REPEAT("three scalars, threaded") {
#pragma omp target map(tofrom : a, b, c)
    a += 1, b += 2, c += 3;
  }
#ifdef WITH_RPC_CLIENT
  // The optimizer drops a client that nothing uses.
#pragma omp target map(from : heap[0 : 1])
  heap[0] = __llvm_rpc_client[551];
#endif
  int rounds = WARM_UP + REGIONS;
  CHECK(a == 4 * rounds && b == 6 * rounds && c == 9 * rounds && global == rounds && *heap == 0);
}
