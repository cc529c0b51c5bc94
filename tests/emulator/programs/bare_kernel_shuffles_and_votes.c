// A bare kernel with dynamic shared memory, a block barrier, a ballot and shuffles.
// Compilers: 19 or later. clang 18 has no votes.
#include "../../check.h"

#include <ompx.h>
enum { BLOCKS = 3, THREADS = 128 };

int main(void) {
  int mirrored[BLOCKS * THREADS], votes[BLOCKS * THREADS], sums[BLOCKS * THREADS];
#pragma omp target teams ompx_bare num_teams(BLOCKS) thread_limit(THREADS) \
    ompx_dyn_cgroup_mem(THREADS * sizeof(int)) map(from : mirrored, votes, sums)
  {
    int *tile = llvm_omp_target_dynamic_shared_alloc();
    int t = ompx_thread_id_x(), at = ompx_block_id_x() * ompx_block_dim_x() + t;
    tile[t] = at;
    ompx_sync_block_acq_rel();
    mirrored[at] = tile[THREADS - 1 - t];
    votes[at] = (int)ompx_ballot_sync(~0ul, t % 4 == 0);
    int sum = t;
    for (int step = 16; step; step /= 2) sum += ompx_shfl_down_sync_i(~0ul, sum, step, 32);
    sums[at] = sum;
  }
  for (int at = 0; at < BLOCKS * THREADS; at++) {
    int t = at % THREADS;
    CHECK(mirrored[at] == at - t + THREADS - 1 - t && votes[at] == 0x11111111);
    CHECK(t % 32 || sums[at] == 32 * t + 496);
  }
}
