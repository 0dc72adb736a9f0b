/* The source of the program that the simulated ranks claim to run. */
#include <mpi.h>

#include "ocean.h"

static void exchange(struct tile *tile)
{
    MPI_Request requests[4];
    post_halos(tile, requests);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE); /* WAIT */
}

static double relax(struct tile *tile)
{
    double change = 0;
    for (int i = 1; i < tile->rows - 1; i++)
        for (int j = 1; j < tile->columns - 1; j++)
            change += update(tile->cells[i][j], tile->depth); /* UPDATE */
    return change;
}

static void solve(struct tile *tile, int steps)
{
    for (int step = 0; step < steps; step++) {
        exchange(tile); /* EXCHANGE */
        double residual = relax(tile); /* RELAX */
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); /* REDUCE */
        if (residual < 1e-9) break;
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv); /* START */
    struct tile tile = read_tile(argv[1]);
    solve(&tile, 500); /* SOLVE */
    MPI_Finalize();
}
