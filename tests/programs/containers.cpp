// The standard containers, a template and an inlined function.
#include <map>
#include <numeric>
#include <string>
#include <vector>

template <typename T> T twice(T value)
{
    return value + value; // TWICE
}

static inline __attribute__((always_inline)) int bump(int n)
{
    return n + 1; // BUMP
}

struct Matrix {
    long total_rows = 1000000, total_columns = 2000000, local_rows = 3000000, local_columns = 4000000, nonzeros = 5000000, colours = 6;
    std::map<int, int> owners = {{1, 2}};
};

static long rows_of(const Matrix &matrix)
{
    return matrix.local_rows; // MATRIX
}

int main(int argc, char **)
{
    std::vector<int> few = {1, 2, 3}; // START
    std::vector<int> many(1000);
    std::iota(many.begin(), many.end(), 0);
    std::map<std::string, double> named = {{"pi", 3.25}};
    std::vector<std::vector<std::string>> nested(2, {"é"});
    std::vector<std::vector<int>> rows(300, {7, 8});
    std::string prose = std::string(100, 'a');
    for (int i = 0; i < 300; i++) prose += std::to_string(i);
    int a = twice(argc); // FILLED
    double b = twice(1.5);
    a = bump(a); // BUMPS
    a = bump(a);
    return a + b + rows_of({}) < 0;
}
