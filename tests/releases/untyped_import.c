// An image for errors/other_abis.c. The host's libomp would answer 1, and spoil the sum.
int omp_is_initial_device(void);
void words(void *environment, long *sum, long addend) { *sum += addend + omp_is_initial_device(); }
