! A parallel loop over allocatable arrays, whose descriptors hold pointers.
program allocatable
  real(8), allocatable :: a(:), b(:)
  integer :: i
  allocate (a(500), b(500))
  a = [(i / 4d0, i = 1, 500)]
  !$omp target teams distribute parallel do map(to: a) map(from: b)
  do i = 1, 500
    b(i) = a(i)**2 + i
  end do
  print *, b(500)
end program
