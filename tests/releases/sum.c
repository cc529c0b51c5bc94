// One region with a reduction, for each tool to work on.
int main(void) {
  int values[1000];
  long sum = 0;
  for (int i = 0; i < 1000; i++) values[i] = i;
#pragma omp target teams distribute parallel for map(to: values) reduction(+: sum)
  for (int i = 0; i < 1000; i++) sum += values[i];
  return sum != 499500;
}
