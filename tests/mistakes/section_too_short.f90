! error out-of-bounds a
program main
  implicit none
  integer :: a(64), i, mapped
  a = 0
  mapped = 64
#ifndef FIXED
  mapped = 63
#endif
  !$omp target map(tofrom: a(1:mapped))
  do i = 1, 64
    a(i) = i ! AT
  end do
  !$omp end target
end program
