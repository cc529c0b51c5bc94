// More threads than cores pass a token from the last to the first with no help from the runtime: before and
// after a barrier, with and without flushes or sleeps, and from a thread that blocks every signal. So do teams.
#include "../../check.h"
#include <signal.h>
#include <unistd.h>
enum How { RELAXED, FLUSHING, SLEEPING };

#pragma omp begin declare target
static void pass(int *token, int me, enum How how) {
  while (__atomic_load_n(token, __ATOMIC_RELAXED) != me) {
    if (how == SLEEPING) usleep(10);
    if (how == FLUSHING) {
#pragma omp flush
    }
  }
  __atomic_store_n(token, me - 1, __ATOMIC_RELAXED);
}
#pragma omp end declare target

int main(void) {
  sigset_t all, after;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  int count = omp_get_num_procs() + 4;
  for (enum How how = RELAXED; how <= SLEEPING; how++) {
    int before = count - 1, later = count - 1, between_teams = count - 1;
#pragma omp target parallel num_threads(count) map(before, later)
    {
      pass(&before, omp_get_thread_num(), how);
#pragma omp barrier
      pass(&later, omp_get_thread_num(), how);
    }
#pragma omp target teams num_teams(count) map(between_teams)
#pragma omp parallel num_threads(1)
    pass(&between_teams, omp_get_team_num(), how);
    CHECK(before == -1 && later == -1 && between_teams == -1);
  }
  pthread_sigmask(SIG_BLOCK, NULL, &after);
  CHECK(sigismember(&after, SIGURG));
}
