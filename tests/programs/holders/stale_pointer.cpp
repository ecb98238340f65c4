// what: held by nothing. 4,000 blocks of 10,000 bytes are lost. Decoy: g_log's records reuse blocks that
//       pointed to them, and leave that word unwritten.
// build: g++ -O1 -g -pthread {src} -o {out}
// unheld: lost 36..39
// holder: g_log 0..2
#include <unistd.h>
#include <cstdlib>
#include <cstring>
#include <vector>
struct Ticket {
  long id[3];
  void* data;
};
struct Record {
  long id[3];
  long unset;
  Record() {}
};
static std::vector<Record*> g_log;
[[gnu::noinline]] void serve() {
  auto* ticket = new Ticket{{}, std::memset(std::malloc(10000), 1, 10000)};
  asm volatile("" : : "r"(ticket) : "memory");
  delete ticket;
  g_log.push_back(new Record);
}
int main() {
  for (int i = 0; i < 4000; ++i) serve();
  sleep(1);
}
