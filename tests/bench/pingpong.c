/* Prints the nanoseconds that a small message takes one way, blocking and with requests. */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 1000000 };

int main(int argc, char **argv)
{
    int rank, out = 0, in;
    MPI_Request requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        if (turn % 2 == rank) MPI_Send(&out, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(&in, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    double middle = MPI_Wtime();
    for (int turn = 0; turn < ROUNDS; turn++) {
        MPI_Irecv(&in, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, requests);
        MPI_Isend(&out, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (rank == 0) printf("took %f %f\n", (middle - start) * 1e9 / (2 * ROUNDS), (MPI_Wtime() - middle) * 1e9 / ROUNDS);
    return MPI_Finalize();
}
