// what: held by g_owners. g_observers has weak pointers, which look the same, so the report must name both.
// build: g++ -O1 -g {src} -o {out}
// says: g_owners, a static
// says: also reached from g_
#include <unistd.h>

#include <memory>
#include <vector>

struct Page {
  std::vector<char> data = std::vector<char>(10000);
};
std::vector<std::weak_ptr<Page>> g_observers;
std::vector<std::shared_ptr<Page>> g_owners;

int main() {
  for (int i = 0; i < 2000; ++i) g_observers.push_back(g_owners.emplace_back(std::make_shared<Page>()));
  sleep(1);
}
