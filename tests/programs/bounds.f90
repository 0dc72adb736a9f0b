! Arrays with bounds of their own, and a NaN that arithmetic makes.
program bounds
  implicit none
  real(8), allocatable, target :: a(:, :, :), unused(:)
  real(8), pointer :: every(:)
  integer :: counts(-2:2) = [5, -1, 7, 7, 2], i, j, k, n = 4
  real(8) :: zero = 0
  allocate (a(0:9, -3:3, 2))
  do concurrent (i=0:9, j=-3:3, k=1:2)
    a(i, j, k) = i + 10*j + 100*k
  end do
  every => a(9:0:-3, 1, 2)
  a(6, -1, 2) = zero/zero ! MAKE
  print *, a(0, 0, 1), counts(n - 3), every, allocated(unused) ! FILLED
  call old(a, 10)
end program

subroutine old(v, n)
  type point
    integer :: id
    real :: x
  end type
  type(point) :: points(3) = [point(1, 0.5), point(2, 1.5), point(3, 4.5)]
  real(8) :: v(n, *)
  print *, v(1, 1), points(n - 9)%x ! OLD
end subroutine
