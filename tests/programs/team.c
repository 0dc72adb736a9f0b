/* An OpenMP team whose threads all wait at one place while one of them works. */
#include <omp.h>
#include <sched.h>

static void work(int id)
{
    volatile int twice = 2 * id; /* WORK */
}

int main(void)
{
    _Atomic int team = 0, waiting = 0;
#pragma omp parallel
    {
        int id = omp_get_thread_num(); /* BODY */
        work(id);
        if (id == 0) {
            while (waiting < omp_get_num_threads() - 1) sched_yield();
            team = omp_get_num_threads(); /* MASTER */
        }
        for (waiting += id > 0; !team;) sched_yield(); /* WAIT */
    }
    return team < 1; /* END */
}
