/* Stops in `work` with a deep stack, many threads and a huge array. With `loud` set, it floods its output. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEPTH = 10000, THREADS = 1024, CELLS = 12500000 };
struct mesh { int id; double corners[8]; const char *name; };
volatile int loud;
double huge[CELLS];

static int leaf(int value) { return value + 1; }

static void work(struct mesh *mesh, int step) {
    step = leaf(step);
    step = leaf(step);
    step = leaf(step);
    step = leaf(step);
    while (loud) printf("step %d of mesh %d has nothing new to say\n", step, mesh->id);
}

static int descend(struct mesh *mesh, int depth) {
    if (depth > 0) return descend(mesh, depth - 1) + 1;
    for (int step = 0;; step++) {
        work(mesh, step);
        /* Once no breakpoint stops them, thousands of ranks must leave the processors to dbg. */
        if (step > 1000) sleep(1);
    }
}

static void *idle(void *none) {
    for (;;) pause();
}

int main(int count, char **words) {
    struct mesh mesh = {7, {1, 2, 3}, "coarse"};
    int is_extreme = count > 1;
    pthread_t thread;
    for (int i = 0; is_extreme && i < CELLS; i++) huge[i] = i % 1000;
    for (int i = 1; is_extreme && i < THREADS; i++) pthread_create(&thread, 0, idle, 0);
    return descend(&mesh, is_extreme ? DEPTH : 3);
}
