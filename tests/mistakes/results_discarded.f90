! warning results-discarded field
program main
  implicit none
  real(8), allocatable :: field(:)
  integer :: i
  allocate(field(100))
  field = 1
#ifdef FIXED
  !$omp target teams distribute parallel do map(tofrom: field)
#else
  !$omp target teams distribute parallel do map(to: field) ! AT
#endif
  do i = 1, 100
    field(i) = 2 * field(i)
  end do
  deallocate(field)
end program
