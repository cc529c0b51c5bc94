// Built by plain clang 22, this region's kernel is empty.
int main(void) {
  int values[100] = {0};
#pragma omp target teams distribute
  for (int i = 0; i < 100; i++) values[i] = i;
  return values[99] != 99;
}
