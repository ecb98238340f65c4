// what: held by nothing. 2,000 pairs of Peer hold each other by shared_ptr, with 10,000 bytes each.
// build: g++ -O1 -g -pthread {src} -o {out}
// unheld: cycle 36..40
#include <unistd.h>
#include <memory>
#include <vector>
struct Peer {
  std::shared_ptr<Peer> other;
  std::vector<char> buffer = std::vector<char>(10000);
};
[[gnu::noinline]] void connect() {
  auto a = std::make_shared<Peer>(), b = std::make_shared<Peer>();
  a->other = b;
  b->other = a;
}
int main() {
  for (int i = 0; i < 2000; ++i) connect();
  sleep(1);
}
