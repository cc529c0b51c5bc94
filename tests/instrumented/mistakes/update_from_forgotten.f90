! warning stale-host-read field
program main
  real(8), allocatable :: field(:, :)
  allocate(field(0:9, 5), source=0d0)
  !$omp target data map(tofrom: field)
  !$omp target
  field(2, 3) = 7
  !$omp end target
#ifdef FIXED
  !$omp target update from(field)
#endif
  if (field(2, 3) < 0) stop 1 ! AT
  !$omp end target data
end program
