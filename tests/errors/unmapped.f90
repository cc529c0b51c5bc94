! Asks that an array be present which is not, with output still in its buffers.
program unmapped
  implicit none
  real :: pressure(8)
  open (10, file='log')
  write (10, '(a)') 'logged'
  print '(a)', 'started'
  !$omp target map(present, to: pressure)
  pressure(1) = 1
  !$omp end target
end program
