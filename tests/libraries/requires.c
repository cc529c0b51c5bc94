// The part that UNIFIED names requires unified shared memory, and the other does not.
#if PART == UNIFIED
#pragma omp requires unified_shared_memory
#endif
int main(void) {
#pragma omp target
  ;
}
