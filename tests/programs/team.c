/* An OpenMP team whose threads all wait at one place while one of them works. */
#include <omp.h>

static void work(int id)
{
    volatile int twice = 2 * id; /* WORK */
}

int main(void)
{
    int team = 0;
#pragma omp parallel
    {
        int id = omp_get_thread_num(); /* BODY */
        work(id);
#pragma omp barrier
#pragma omp master
        team = omp_get_num_threads(); /* MASTER */
#pragma omp barrier
    }
    return team < 1; /* END */
}
