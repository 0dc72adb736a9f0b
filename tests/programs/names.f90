! Variables of one name in several modules.
module old
  integer :: nx = 1, ny = 2, lone = 5
end module

module new
  integer :: nx = 64, nz = 3, unseen = 4
end module

program names
  use old, older => nx
  use new, only: nx, nz
  integer :: first
  integer, target :: lots = 8
  integer, pointer :: size
  common /shared/ first
  first = 9
  size => lots
  print *, older, nx, ny, nz, lone ! USED
end program
