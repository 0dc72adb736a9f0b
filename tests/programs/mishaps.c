/* Floating-point exceptions: harmless ones first, then the kind that is named. */
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

volatile double zero = 0, big = 1e308, sink;

int main(int count, char **words) {
    int rank, status = -1;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double quiet = NAN, sum, infinite = rank ? -INFINITY : INFINITY;
    sink = (quiet < zero) + (long)big + fmax(quiet, 1) + quiet * 2 + exp(-big);
    MPI_Allreduce(&infinite, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (fork() == 0) _exit(isnan(zero / zero) ? 0 : 1);
    wait(&status);
    sink = 1 / zero; /* DIVIDE */
    sink = big * big; /* OVERFLOW */
#pragma omp parallel num_threads(3)
    if (rank == 1 && omp_get_thread_num() == 2)
        sink = zero / zero; /* THREAD */
    if (rank == 1) sink = log(zero - 1); /* LOG */
    MPI_Barrier(MPI_COMM_WORLD);
    sink = zero / zero;
    printf("child %d, sum %f, last %f\n", status, fabs(sum), fabs(sink));
    MPI_Finalize();
}
