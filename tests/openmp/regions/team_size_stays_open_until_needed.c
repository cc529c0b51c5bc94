// An image that never asks for a thread's number can still count its threads, or have them wait for each other.
#include "../../check.h"
enum { TEAMS = 3, THREADS = 12, N = 10000 };
int main(void) {
  int ended = 0, met = 0, ticket = 0, loop[N] = {0};
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) map(ended)
#pragma omp parallel
#pragma omp atomic
  ended++;
#pragma omp target teams num_teams(TEAMS) thread_limit(THREADS) reduction(+ : met)
#pragma omp parallel reduction(+ : met)
  {
#pragma omp barrier
    met++;
  }
#pragma omp target teams num_teams(1) thread_limit(THREADS) map(ticket)
#pragma omp parallel
  {
    __atomic_fetch_add(&ticket, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&ticket, __ATOMIC_RELAXED) < THREADS) {}
  }
#pragma omp target teams distribute parallel for num_teams(TEAMS) thread_limit(THREADS) map(loop)
  for (int i = 0; i < N; i++) loop[i]++;
  CHECK(ended == TEAMS * THREADS && met == TEAMS * THREADS && ticket == THREADS);
  for (int i = 0; i < N; i++) CHECK(loop[i] == 1);
}
