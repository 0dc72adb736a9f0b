// Arrays whose elements the tests can work out, and variables in which one rank is odd.
#include <array>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <mpi.h>
#include <vector>

struct Settings {
    int steps;
    double dt;
};

static float grid[30][50];

static void compare(int rank, int size, double *heap) {
    int left = (rank + size - 1) % size, offset = 100 * rank, colour = rank % 2;
    double residual = rank == 3 ? NAN : 0.01 + 0.001 * (rank * 7 % 5);
    Settings settings = {10, rank == 4 ? 0.5 : 0.25};
    double *halo = rank == 1 ? nullptr : heap + rank;
    MPI_Barrier(MPI_COMM_WORLD); // COMPARE
}

int main(int count, char **words) {
    int rank, size, n = count > 1 ? atoi(words[1]) : 100003;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double *heap = new double[n];
    for (long i = 0; i < n; i++) heap[i] = (i * 7919 + rank) % 10007 / 8.0 - 300;
    std::vector<double> spoilt(heap, heap + 1000), none;
    if (rank == 1) spoilt[700] = NAN, spoilt[41] = -INFINITY, spoilt[900] = NAN;
    for (int i = 0; i < 1500; i++) grid[i / 50][i % 50] = i / 50 * (i % 50 - 10);
    grid[20][3] = NAN;
    long large[] = {9007199254740993, 9007199254740992, 9007199254740994, 9007199254740993};
    double huge[] = {1.7e308, 1.7e308, 1.7e308};
    std::array<unsigned char, 3> bytes = {1, 255, 2};
    std::vector<std::complex<double>> waves = {{3, 4}, {0, 1}};
    void *plain = heap;
    Settings settings[2] = {};
    compare(rank, size, heap); // FILLED
    MPI_Finalize();
}
