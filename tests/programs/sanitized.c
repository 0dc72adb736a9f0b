/* With an argument it overruns a buffer; without, it leaks one. */
#include <stdlib.h>

int main(int argc, char **argv)
{
    int *values = malloc(4 * sizeof *values);
    values[argc + 2] = 1; /* OVERRUN */
    values = NULL;
    return argv == NULL;
}
