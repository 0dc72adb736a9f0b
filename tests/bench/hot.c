/* Prints the seconds that so many rounds take. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile long sum;

static void add(long round) {
    sum += round; /* BREAK */
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    long rounds = atol(argv[1]);
    double start = now();
    for (long round = 0; round < rounds; round++) add(round);
    printf("took %f\n", now() - start);
}
