// what: at -O2, table lies in a register of main(), and a thread has a list and a thread-local vector.
// build: g++ -O2 -g -pthread {src} -o {out}
// holder: table 15..17
// holder: queue 15..17
// holder: t_scratch 8..9
// unheld: lost 0..0.1
#include <unistd.h>

#include <cstdlib>
#include <list>
#include <string>
#include <thread>
#include <vector>

thread_local std::vector<char> t_scratch;

[[gnu::noipa]] void use(void*) {}

int main() {
  auto** table = static_cast<void**>(std::malloc(1000 * sizeof(void*)));
  for (int i = 0; i < 1000; ++i) table[i] = std::calloc(1, 16 << 10);
  std::thread([] {
    std::list<std::string> queue(1000, std::string(16 << 10, 'x'));
    t_scratch.resize(8 << 20);
    use(&queue);
    sleep(1);
  }).join();
  use(table);
}
