// Names that mean something nearer than the global of their spelling. Built twice, once with -DELSEWHERE.
#ifdef ELSEWHERE
namespace tuning { int depth = 99; }
static int mode = 222;
int SIZE = mode;
#else
#define SIZE 10
int count = 3, Red = 77, depth = 7, level = 100, width = 5, size = 1234, plain = 8;
enum { mode = 2 };
namespace { int unnamed = 6; }

struct Base { static int count; enum Colour { Red }; long padding = 0; virtual ~Base() {} };
int Base::count = 42;
struct Speaker { virtual int speak() = 0; };
struct Item { int id = 22; };
struct Handle { int id = 11; Item item; Item *operator->() { return &item; } };

struct Derived : Base, Speaker {
    static int total() { return count + Red; } // STATIC
    int size() { return 4; }
    int speak() override {
        return size() + unnamed; // SPEAK
    }
};

namespace tuning {
extern int depth;
enum { level = 1 };
template <int width> int sum() { return depth + level + width; } // SUM
}

int over(int n) { return n; }
int over(double) { return 0; }
int refuse(void) { throw 1; }

int main()
{
    Derived derived;
    Speaker &speaker = derived;
    Handle handle;
    int total = speaker.speak(); // VIRTUAL
    total += Derived::total() + tuning::sum<3>() + handle->id + over(1.0) + over(mode);
    return !total;
}
#endif
