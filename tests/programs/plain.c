/* Values of every plain kind. It is C, and C++ too. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum colour { RED, GREEN = 5, BLUE = -2 };
struct point { int x; double y; };
typedef struct node { struct point at; char name[8]; struct node *next; enum colour colour; } node;
union either { int whole; float real; };
struct flags { unsigned low : 3; int high : 5; };

int counts[12] = {1, 2, 3};
const char *motto = "say \"it's\"\tfine\n\033";
__thread long own = 41;
double field[100][100] = {{1}, {2}};
double grid[2][3] = {{0.1, 1e100, -0.0}, {1.0 / 3, 5e-324, 100000000}};

#ifdef __cplusplus
namespace deep {
enum class Mode : char { On = 1 };
enum Plain { First };
int level = 3;
struct Base { int inherited = 4; };
struct Cell : Base {
    int level = 9;
    int sum(const int &extra, point &place) { return level + inherited + extra + place.x; } /* METHOD */
};
}
#endif

static struct point origin(int x) { struct point made = {x, 2.5}; return made; }
static float half(float whole) { return whole / 2; }

int main(int argc, char **argv)
{
    signed char tiny = -7;
    unsigned char byte = 200;
    char letter = '\'', text[24] = "ab\\c", full[3] = {'x', 'y', 'z'}, accents[] = "é\xff!  ";
    short small = -300;
    unsigned most = 4000000000u;
    long big = -5000000000;
    uint64_t all = UINT64_MAX;
    size_t length = 3;
    float third = 1.0f / 3, odd = NAN;
    double endless = -INFINITY, none = -NAN;
    bool yes = true;
    enum colour colour = BLUE;
    node last = {{1, 0.5}, "last", NULL, RED}, first = {{-1, 1e-3}, "first", &last, GREEN}, *head = &first;
    union either either = {1};
    int ten[10] = {0}, eleven[11] = {0}, ramp[300], *into = &counts[2], **twice = &into, rows[2][12] = {{1}, {2}};
    struct point points[2] = {{1, 2}, {3, 4}};
    const char *const nothing = NULL, *wild = (const char *)8;
    void *opaque = counts;
    int variable[argc + 1];
    for (int i = 0; i < 300; i++) ramp[i] = i < 50 ? 7 : i;
    variable[0] = 8, variable[1] = 9;
    {
        int big = 1;
        third += half(0) * origin(big).x; /* PLAIN */
    }
    {
        struct flags flags = {5, -3};
        float (*function)(float) = half;
        long double wide = 1.25;
#ifdef __cplusplus
        deep::Mode mode = deep::Mode::On;
        deep::Plain plain = deep::First;
        deep::Cell().sum(argc, points[1]);
#endif
        return !motto + !own; /* OTHERS */
    }
}
