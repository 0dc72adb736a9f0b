#include <mpi.h>

#include <map>
#include <vector>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<double> field(1000, rank + 0.5);
    std::map<int, double> halo = {{1, rank + 0.5}, {2, 3}};
    MPI_Finalize(); /* BREAK */
}
