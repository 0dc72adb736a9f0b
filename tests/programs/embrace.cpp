// Two threads that each hold what the other wants.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

std::mutex forks[2];
std::atomic<int> seated;

void dine(int seat)
{
    std::lock_guard<std::mutex> first(forks[seat]);
    if (++seated == 2) std::puts("seated"), std::fflush(stdout);
    while (seated < 2) {}
    std::lock_guard<std::mutex> second(forks[!seat]); // SECOND
    seated++;
}

int main()
{
    std::thread one(dine, 0), other(dine, 1);
    one.join(), other.join();
}
