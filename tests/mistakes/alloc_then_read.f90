! error unwritten-read input
program main
  implicit none
  integer, allocatable :: input(:)
  integer :: i, total
  allocate(input(64))
  input = 3
  total = 0
#ifdef FIXED
  !$omp target enter data map(to: input)
#else
  !$omp target enter data map(alloc: input)
#endif
  !$omp target map(tofrom: total)
  do i = 1, 64
    total = total + input(i) ! AT
  end do
  !$omp end target
  !$omp target exit data map(delete: input)
end program
