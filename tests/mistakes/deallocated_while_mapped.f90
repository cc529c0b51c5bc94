! warning freed-while-mapped work
program main
  implicit none
  real, allocatable :: work(:)
  allocate(work(1000))
  work = 0
  !$omp target enter data map(to: work)
#ifdef FIXED
  !$omp target exit data map(delete: work)
#endif
  deallocate(work) ! AT
end program
