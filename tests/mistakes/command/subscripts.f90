! Several mistakes, in arrays of each kind of shape.
program main
  real(8), allocatable :: field(:), grid(:, :)
  real :: fixed(3:12, 4), result(200)
  allocate(field(200), grid(0:9, 5), source=0d0)
  fixed = 0
  !$omp target data map(to: fixed, grid) &
  !$omp& map(alloc: result)
  fixed(4, 2) = 5
  grid(2, 3) = 4
  !$omp target teams distribute parallel do map(tofrom: field(1:100))
  do i = 1, 101
    field(i) = fixed(4, 2) + grid(2, 3)
    result(i) = 3
  end do
  !$omp end target data
end program
