/* Each rank looks for the hottest sensor in its share of a machine room. */
#include <stdio.h>
#include <stdlib.h>

struct sensor {
    const char *name;
    int celsius;
};

static const struct sensor sensors[] = {
    {"door", 19},   {"rack 1", 31}, {"rack 2", 35}, {"rack 3", 48}, {"rack 4", 33},
    {"switch", 41}, {"disks", 38},  {"pump", 27},   {"roof", 24},
};

static const struct sensor *hottest(const struct sensor *share, int count)
{
    const struct sensor *best = NULL;
    for (int i = 0; i < count; i++)
        if (best == NULL || share[i].celsius > best->celsius)
            best = &share[i];
    return best;
}

static void report(const struct sensor *best)
{
    printf("%s is at %d degrees\n", best->name, best->celsius);
}

int main(void)
{
    int rank = atoi(getenv("DEMO_RANK")), size = atoi(getenv("DEMO_SIZE"));
    int total = sizeof sensors / sizeof sensors[0];
    int chunk = (total + size - 1) / size;
    int first = rank * chunk;
    int count = first + chunk > total ? total - first : chunk;
    report(hottest(sensors + first, count));
    return 0;
}
