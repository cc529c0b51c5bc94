! flang gives each of these constructs the line of a statement.
program main
  real(8) a(100), b(100), c(100)
  a = 1; b = 1; c = 1
  ! It is never unmapped.
  !$omp target enter data map(to: a)
  print *, 1
  !$omp target data map(to: b)
  print *, 2
  !$omp target
  b(2) = 4
  !$omp end target
  print *, 3
  !$omp end target data
  print *, 4
  !$omp target map(to: c)
  c(2) = 4
  !$omp end target
  call with_constants
contains
  subroutine with_constants
    real(8) d(100)
    d = 1
    !$omp target data map(to: d)
    !$omp target
    d(2) = 4
    !$omp end target
    !$omp end target data
    print *, d(1:3)
  end subroutine
end program
