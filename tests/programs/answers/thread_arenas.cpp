// what: twelve threads take turns at one 24 MiB request each, and each thread's glibc arena keeps it. Peak
//       RSS is 290 MiB; 26 with MALLOC_ARENA_MAX=1, and 286 with MALLOC_MMAP_THRESHOLD_=65536.
// build: g++ -O2 -g -pthread {src} -o {out}
// finding: kept-by-allocator
// says: MALLOC_ARENA_MAX
// never-says: MMAP_THRESHOLD
// mend: MALLOC_ARENA_MAX=1
// falls: peak_rss
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <vector>
std::mutex turn;
std::vector<std::string> summaries;
__attribute__((noinline)) void handle_request() {
  std::vector<std::string> rows;
  rows.reserve(12000);
  for (int i = 0; i < 12000; ++i) rows.emplace_back(2048, 'r');
  summaries.emplace_back(2048, 's');
}
int main() {
  summaries.reserve(100);
  std::vector<std::thread> pool;
  for (int t = 0; t < 12; ++t)
    pool.emplace_back([t] {
      std::this_thread::sleep_for(std::chrono::milliseconds(250 * t));
      {
        std::lock_guard<std::mutex> hold(turn);
        handle_request();
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(250 * (13 - t)));
    });
  for (auto& thread : pool) thread.join();
}
