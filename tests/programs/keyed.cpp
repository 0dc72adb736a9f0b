// The containers that need no gdb, at the sizes where gdb starts to cut them short.
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

struct Cell { int id; std::string name; std::vector<float> weights; };
struct alignas(16) Wide { int id; };
struct Mesh { std::unordered_map<long, int> local; const char *marks; Cell cell; };
struct Opaque;
struct Opaque *opaque = (Opaque *)&opaque;

int main()
{
    std::map<int, int> none, below, exact, above;
    std::multimap<std::string, Cell> twice = {{"a", {1, "one", {0.5f}}}, {"a", {2, "", {}}}};
    std::map<std::string, double> steps = {{"dt", 0.25}, {"dx", 2}};
    std::set<double> levels = {2.5, -1, 7};
    std::multiset<char> letters = {'a', 'a', '\n'};
    std::unordered_set<std::string> names = {"x", "y\"z"};
    std::unordered_multimap<short, std::vector<bool *>> flags = {{1, {nullptr}}};
    std::vector<int> full(200, 1), over(201, 2);
    std::string word = "7 signs", empty, zeros("a\0b\0", 4), prose, same(300, 'x');
    Mesh mesh = {{}, nullptr, {3, "three", {1, 2}}};
    for (int i = 0; i < 99; i++) below[i * 37 % 99] = i;
    for (int i = 0; i < 100; i++) exact[-i] = i;
    for (int i = 0; i < 1000; i++) above[i * 7919 % 1000] = mesh.local[i * 3] = i, prose += std::to_string(i);
    mesh.marks = prose.c_str();
    std::vector<double> wild;
    const size_t garbage[] = {16, 4000, 8};
    std::memcpy((void *)&wild, garbage, sizeof wild);
    over[7] = 5; // KEYED
    {
        std::unordered_map<int, Wide> aligned = {{1, {2}}};
        std::vector<bool> bits = {true, false};
        std::memset((void *)&wild, 0, sizeof wild); // ODD
        word[0] = 'x';
        return aligned.size() + bits.size();
    }
}
