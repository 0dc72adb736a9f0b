/* Passes a token round a ring. With an argument, waits for that file before it does. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int mix(int value, int salt) { return (value * 31 + salt) % 1000003; }

static int exchange(int rank, int size)
{
    int seed = rank * 10 + 7, token = 0, incoming = 0;
    token = mix(seed, 1);  /* FIRST */
    token = mix(token, 2); /* SECOND */
    token = mix(token, 3); /* THIRD */
    MPI_Barrier(MPI_COMM_WORLD); /* BARRIER */
    MPI_Sendrecv(&token, 1, MPI_INT, (rank + 1) % size, 0, &incoming, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* PASS */
    return incoming;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv); /* START */
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1) {
        printf("rank %d waits\n", rank);
        fflush(stdout);
        while (access(argv[1], F_OK) != 0) usleep(10000); /* GATE */
    }
    int result = exchange(rank, size); /* CALL */
    printf("rank %d got %d\n", rank, result);
    MPI_Finalize();
    return 0;
}
