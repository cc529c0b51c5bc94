! error data-race total
program main
  integer :: total, i
  total = 0
#ifdef FIXED
  !$omp target teams distribute parallel do map(tofrom: total) reduction(+: total)
#else
  !$omp target teams distribute parallel do map(tofrom: total)
#endif
  do i = 1, 500
    total = total + i ! AT
  end do
  if (total /= 125250) stop 1
end program
