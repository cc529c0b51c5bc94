// Only the host's version of the region uses `extra`, and it comes first in the list of arguments.
int main(int count, char **arguments) {
  int extra = count, values[4] = {0};
#pragma omp target map(values)
  {
#ifndef __NVPTX__
    (void)(extra + 1);
#endif
    values[0] = 1;
  }
}
