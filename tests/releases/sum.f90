! One region, for each tool to work on.
program sums
  integer :: values(1000), i
  values = 1
  !$omp target map(tofrom: values)
  do i = 2, 1000
    values(i) = values(i) + values(i - 1)
  end do
  !$omp end target
  if (values(1000) /= 1000) error stop
end program
