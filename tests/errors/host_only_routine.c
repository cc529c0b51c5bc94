// Device code that calls an entry point which only libomp has.
int __kmpc_global_num_threads(void *);
#pragma omp declare target enter(__kmpc_global_num_threads)
int main(void) {
#pragma omp target
  __kmpc_global_num_threads(0);
}
