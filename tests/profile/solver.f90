! A time loop that maps its arrays in every step, and updates one that never changes.
program solver
  real(8), allocatable :: u(:), source(:)
  real(8) :: table(4096)
  integer :: i, step
  allocate (u(20000), source(20000))
  u = 0; source = 1; table = 2
  !$omp target data map(to: table)
  do step = 1, 20
    !$omp target update to(table)
    !$omp target teams distribute parallel do map(tofrom: u, source)
    do i = 1, 20000
      u(i) = u(i) + source(i)*table(1)
    end do
  end do
  !$omp end target data
  if (u(7) /= 40) error stop
end program
