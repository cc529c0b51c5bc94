! `present` looks at a dummy argument's data, not at its descriptor, and use_device_addr gives the
! device's array with its bounds.
program present_dummy
  use iso_c_binding
  use omp_lib
  implicit none
  real(8), allocatable, target :: a(:)
  type(c_ptr) :: mapped
  allocate(a(10), source=1d0)
  !$omp target data map(tofrom: a)
  call increment(a)
  mapped = omp_get_mapped_ptr(c_loc(a), 0)
  !$omp target data use_device_addr(a)
  if (.not. c_associated(mapped, c_loc(a)) .or. size(a) /= 10) error stop 1
  !$omp end target data
  !$omp end target data
  if (any(a /= 2)) error stop 2
contains
  subroutine increment(values)
    real(8) :: values(:)
    integer :: i
    !$omp target teams distribute parallel do map(present, alloc: values)
    do i = 1, size(values)
      values(i) = values(i) + 1
    end do
  end subroutine
end program
