/* Plain code to step through, and plain data. Its rank comes from Open MPI's launcher, if any. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct point { int x; double y; };

int total;
static int rank, handled;
int big[100000];
double grid[300][300];

static void on_signal(int number) { handled = number; }

static int square(int n)
{
    int result = n * n; /* SQUARE */
    return result;      /* RETURN */
}

static void spin(void) { for (volatile int forever = rank; forever;) {} }

int main(int argc, char **argv)
{
    const char *given = getenv("OMPI_COMM_WORLD_RANK"); /* START */
    rank = given ? atoi(given) : 0;
    struct point point = {rank, 1.5};
    short small[4] = {1, -2, 3, 4};
    for (int i = 0; i < 100000; i++) big[i] = i;
    grid[1][0] = 2.5;
    /* EMPTY */
    for (int i = 0; i < 5; i++) { /* LOOP */
        total += square(i);       /* SUM */
    }
    signal(SIGUSR1, on_signal); /* AFTER */
    if (argc > 1) raise(SIGUSR1); /* RAISE */
    if (argc > 2) spin();
    printf("total %d handled %d\n", total, handled); /* PRINT */
    return small[0] - 1 + point.x - rank;
}
