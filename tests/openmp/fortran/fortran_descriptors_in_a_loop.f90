! Regions that repeat on resident arrays see each call's own bounds and target, through every kind of descriptor.
! Compilers: 22. With the others, a mapped pointer does not follow the host's to a new target.
module fields
  implicit none
  integer, allocatable :: grid(:, :, :)
  type :: pair
    integer, allocatable :: x(:), y(:)
  end type
contains
  subroutine add_shape(a, amount)
    integer :: a(:), amount, i
    !$omp target teams distribute parallel do
    do i = 1, size(a)
      a(i) = a(i) + amount
    end do
  end subroutine

  subroutine add_from(a, first)
    integer :: first, a(first:), i
    !$omp target map(present, alloc: a)
    do i = lbound(a, 1), ubound(a, 1)
      a(i) = a(i) + i
    end do
    !$omp end target
  end subroutine

  subroutine add_pointer(p)
    integer, pointer :: p(:)
    integer :: i
    !$omp target
    do i = lbound(p, 1), ubound(p, 1)
      p(i) = p(i) + i
    end do
    !$omp end target
  end subroutine

  subroutine count_shared(a, slot)
    integer, allocatable :: a(:)
    integer :: slot
    !$omp target
    a(slot) = a(slot) + size(a)
    !$omp end target
  end subroutine
end module

program descriptors
  use fields
  use iso_c_binding
  use omp_lib
  implicit none
  call dummies
  call pointers
  call reallocation
  call components
  call threads
contains
  ! The descriptor has one address, and other contents in each call.
  subroutine dummies
    integer, target :: a(8), b(5), brief(3)
    integer :: step, i
    a = 0; b = 0; brief = 0
    !$omp target data map(a, b)
    do step = 1, 4
      call add_shape(a, 1)
      call add_shape(b, 10)
      call add_shape(a(3:4), 100)
      call add_shape(a(5:4), 1000)
      call add_shape(brief, step)
      call add_from(b, step)
    end do
    if (any(a /= 0) .or. any(b /= 0) .or. any(brief /= 10)) stop 1
    !$omp end target data
    if (any(a /= [4, 4, 404, 404, 4, 4, 4, 4]) .or. any(b /= [(46 + 4 * i, i = 1, 5)])) stop 2
    if (omp_target_is_present(c_loc(a), omp_get_default_device()) /= 0) stop 3
    if (omp_target_is_present(c_loc(brief), omp_get_default_device()) /= 0) stop 4
  end subroutine

  ! First the descriptor is mapped for each region, and then it stays on the device.
  subroutine pointers
    integer, target :: a(3), b(3), first(1)
    integer, pointer :: p(:)
    integer :: round
    a = 0; b = 0
    !$omp target data map(a, b)
    do round = 1, 4
      p => first
      if (round == 3) then
        !$omp target enter data map(alloc: p)
      end if
      p => a
      call add_pointer(p)
      if (.not. associated(p, a)) stop 5
      p(11:) => a
      call add_pointer(p)
      p => b(2:3)
      call add_pointer(p)
      if (.not. associated(p, b(2:3))) stop 6
    end do
    p => first
    !$omp target exit data map(delete: p)
    !$omp end target data
    if (any(a /= [48, 56, 64]) .or. any(b /= [0, 4, 8])) stop 7
  end subroutine

  subroutine reallocation
    integer :: n, step, seen
    do n = 1, 6
      allocate(grid(n, 2, n:n + 2), source=0)
      if (mod(n, 2) == 0) then
        !$omp target enter data map(to: grid)
      end if
      do step = 1, 3
        !$omp target map(from: seen)
        seen = size(grid) + 1000 * lbound(grid, 3)
        grid(n, 2, n + 2) = grid(n, 2, n + 2) + step
        !$omp end target
        if (seen /= 1006 * n) stop 8
      end do
      if (mod(n, 2) == 0) then
        if (any(grid /= 0)) stop 9
        !$omp target exit data map(from: grid)
      end if
      if (grid(n, 2, n + 2) /= 6 .or. sum(grid) /= 6) stop 10
      deallocate(grid)
    end do
  end subroutine

  subroutine components
    type(pair) :: it
    integer :: step
    allocate(it%x(4), source=1)
    allocate(it%y(0:2), source=0)
    call add_components(it)
    !$omp target data map(it%x, it%y)
    do step = 1, 3
      call add_components(it)
    end do
    if (any(it%y /= [5, 0, 0])) stop 11
    !$omp end target data
    call add_components(it)
    if (any(it%y /= [25, 0, 0])) stop 12
  end subroutine

  subroutine add_components(it)
    type(pair) :: it
    !$omp target map(it%x, it%y)
    it%y(0) = it%y(0) + it%x(4) + size(it%x)
    !$omp end target
  end subroutine

  ! Only the data stays mapped, so the threads map and unmap one descriptor at once.
  subroutine threads
    integer, allocatable :: a(:)
    allocate(a(4), source=0)
    call count_in_threads(a, a)
    if (any(a /= 2000)) stop 13
  end subroutine

  subroutine count_in_threads(a, storage)
    integer, allocatable :: a(:)
    integer :: storage(4), slot, step
    !$omp target enter data map(to: storage)
    !$omp parallel do num_threads(4) private(step)
    do slot = 1, 4
      do step = 1, 500
        call count_shared(a, slot)
      end do
    end do
    !$omp end parallel do
    !$omp target exit data map(from: storage)
  end subroutine
end program
