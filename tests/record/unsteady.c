// `unsteady NAME` runs a sound kernel, then one that a replay cannot simply repeat.
#include <omp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double field[64];
static struct { int id; float position[3]; } bodies[8];

static void sound(void) {
#pragma omp target map(field)
  for (int i = 0; i < 64; i++) field[i] = i + 0.1;
}

// On a CPU device, the environment stands in for another machine's rounding.
static void drifts(void) {
#pragma omp target map(field[10:50])
  field[17] *= getenv("DRIFT") ? 1 + 1e-13 : 1;
}

static void members(void) {
#pragma omp target map(bodies)
  bodies[5].position[2] = getenv("DRIFT") ? 2 : 1;
}

static void grid(void) {
#pragma omp target teams num_teams(1) thread_limit(1) map(field)
#pragma omp parallel
  if (!omp_get_team_num() && !omp_get_thread_num())
    field[0] = 100 * omp_get_num_teams() + omp_get_num_threads();
}

static void dies(void) {
#pragma omp target map(field)
  raise(SIGKILL);
}

static void large(void) {
  static char bulk[8 << 20];
#pragma omp target map(bulk)
  bulk[0] = 1;
}

static void slow(void) {
#pragma omp target
  usleep(1200000);
}

int main(int argc, char **argv) {
  sound();
#define CASE(name) \
  if (argc > 1 && !strcmp(argv[1], #name)) name();
  CASE(drifts) CASE(members) CASE(grid) CASE(dies) CASE(large) CASE(slow)
}
