! A loop in the program, whose `ordered` region is in a library.
#if PART == 1
subroutine append(value, next, order)
  implicit none
  !$omp declare target
  integer :: value, next, order(*)
  !$omp ordered
  next = next + 1
  order(next) = value
  !$omp end ordered
end subroutine

! A library with no region of its own gets no device image.
subroutine unused
  !$omp target
  !$omp end target
end subroutine
#else
program ordered
  implicit none
  interface
    subroutine append(value, next, order)
      !$omp declare target
      integer :: value, next, order(*)
    end subroutine
  end interface
  integer, parameter :: n = 20000
  integer :: i, next, order(n)
  next = 0
  !$omp target map(next, order)
  !$omp parallel num_threads(7)
  !$omp do ordered schedule(static, 50)
  do i = 1, n
    call append(i, next, order)
  end do
  !$omp end parallel
  !$omp end target
  if (next /= n .or. any(order /= [(i, i = 1, n)])) error stop 'out of order'
end program
#endif
