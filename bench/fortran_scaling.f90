! A compute-bound loop on the device. Prints its seconds, once its result has been checked.
program scaling
  use omp_lib
  implicit none
  integer, parameter :: n = 40000, steps = 5000
  real(8), allocatable :: root(:)
  real(8) :: x, start
  integer :: i, step
  allocate(root(n))
  start = omp_get_wtime()
  !$omp target teams distribute parallel do private(x, step) map(from: root)
  do i = 1, n
    x = i
    do step = 1, steps
      x = (x + i / x) / 2
    end do
    root(i) = x
  end do
  start = omp_get_wtime() - start
  if (any(abs(root**2 - [(i, i = 1, n)]) > 1d-6)) error stop 'wrong result'
  print '(f0.4)', start
end program
