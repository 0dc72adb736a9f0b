"""Two ranks that wait for each other, in an MPI that Python loads late."""

from mpi4py import MPI

rows = MPI.COMM_WORLD.Split(0, 0)
rows.Set_name("rows")
rows.sendrecv("hello", 1 - rows.rank, 3, source=1 - rows.rank)
rows.recv(source=1 - rows.rank, tag=3)
