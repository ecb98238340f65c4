// many_steps COUNT: keeps 1,000 bytes in each of that many steps.
#include <memtally/memtally.h>

#include <cstdlib>

namespace {

void* volatile kept;

void site_leak() { kept = std::malloc(1000); }

}  // namespace

int main(int /*argc*/, char** argv) {
  for (int steps = std::atoi(argv[1]); steps > 0; --steps) {
    site_leak();
    memtally_step();
  }
}
