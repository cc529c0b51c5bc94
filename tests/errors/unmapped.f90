! Asks that an array be present which is not.
program unmapped
  implicit none
  real :: pressure(8)
  !$omp target map(present, to: pressure)
  pressure(1) = 1
  !$omp end target
end program
