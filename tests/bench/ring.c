/* With RING_STAMP set, each rank prints the time at which it reaches the breakpoint's line. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef PLAIN /* Without MPI, under MPICH's launcher. As in MPI, ranks outlive the start of the others. */
#define MPI_Init(...)
#define MPI_Comm_rank(world, rank) *(rank) = atoi(getenv("PMI_RANK"))
#define MPI_Comm_size(world, size) *(size) = atoi(getenv("PMI_SIZE"))
#define MPI_Sendrecv(...)
#define MPI_Finalize() sleep(1 + size / 200)
#else
#include <mpi.h>
#endif

static int mix(int value, int salt) { return (value * 31 + salt) % 1000003; }

static void stamp(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld.%09ld\n", (long)now.tv_sec, now.tv_nsec);
    fflush(stdout);
}

static int exchange(int rank, int size) {
    int seed = rank * 10 + 7, token = 0, incoming = 0;
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    if (getenv("RING_STAMP")) stamp();
    token = mix(seed, 1); /* BREAK */
    token = mix(token, 2);
    token = mix(token, 3);
    token = mix(token, 4);
    token = mix(token, 5);
    token = mix(token, 6);
    MPI_Sendrecv(&token, 1, MPI_INT, right, 0, &incoming, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return incoming;
}

static int iterate(int rank, int size) { return exchange(rank, size) + 1; }

static int simulate(int rank, int size) { return iterate(rank, size) + 1; }

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int result = simulate(rank, size);
    MPI_Finalize();
    return result < 0;
}
