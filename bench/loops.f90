! The `axpy` and `dot` of loops.c in Fortran. `loops NAME` runs one workload on resident data, checks
! its result and prints nanoseconds per step.
module steps
  implicit none
  integer, parameter :: n = 64
contains
  subroutine axpy(a, b)
    real(8) :: a(n), b(n)
    integer :: i
    !$omp target teams distribute parallel do
    do i = 1, n
      b(i) = b(i) + a(i)
    end do
  end subroutine

  ! An assumed-shape array is mapped with its descriptor.
  subroutine axpy_shape(a, b)
    real(8) :: a(:), b(:)
    integer :: i
    !$omp target teams distribute parallel do
    do i = 1, n
      b(i) = b(i) + a(i)
    end do
  end subroutine

  subroutine dot(a, b)
    real(8) :: a(n), b(n), total
    integer :: i
    total = 0
    !$omp target teams distribute parallel do reduction(+ : total)
    do i = 1, n
      total = total + a(i)
      b(i) = b(i) + a(i)
    end do
    if (total /= n) error stop 'wrong sum'
  end subroutine
end module

program loops
  use omp_lib
  use steps
  implicit none
  integer, parameter :: count = 30000
  real(8) :: a(n), b(n), start, seconds
  character(16) :: name
  integer :: workload, step

  call get_command_argument(1, name)
  workload = findloc([character(16) :: 'axpy', 'axpy_shape', 'dot'], name, 1)
  if (workload == 0) error stop 'no such workload'
  a = 1
  b = 0
  !$omp target data map(to : a) map(tofrom : b)
  do step = 0, count
    ! The first step loads the image.
    if (step == 1) start = omp_get_wtime()
    select case (workload)
    case (1)
      call axpy(a, b)
    case (2)
      call axpy_shape(a, b)
    case (3)
      call dot(a, b)
    end select
  end do
  seconds = omp_get_wtime() - start
  !$omp end target data
  if (any(b /= count + 1)) error stop 'wrong result'
  print '(f0.1)', seconds * 1d9 / count
end program
