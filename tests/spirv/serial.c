// Serial regions: mapped data, literals, a section that starts late, a global variable,
// and a region that runs as the process exits.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int weight = 5;
#pragma omp declare target(weight)

static int runs;

static void last_region(void) {
#pragma omp target map(tofrom : runs)
  runs++;
  printf("runs %d\n", runs);
}

int main(void) {
  atexit(last_region);
  int values[1000], sum = 0, on_host = 1;
  for (int i = 0; i < 1000; i++) values[i] = i;
  float half = 0.5f;
  char three = 3;
  weight = 100;
#pragma omp target update to(weight)
#pragma omp target map(to : values[900 : 4]) map(tofrom : sum, runs) map(from : on_host)
  {
    for (int i = 900; i < 904; i++) sum += values[i];
    sum += 8 * half + three + weight++;
    on_host = omp_is_initial_device();
    runs++;
  }
#pragma omp target update from(weight)
  printf("devices %d on host %d sum %d weight %d\n", omp_get_num_devices(), on_host, sum, weight);
}
