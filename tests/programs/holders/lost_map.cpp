// what: a map is lost just before the exit. Its nodes point to each other, but it is no cycle of owners.
// build: g++ -O1 -g {src} -o {out}
// unheld: lost 2..3
// unheld: cycle 0..0
// says: allocated (in|under) load
#include <map>
#include <string>

[[gnu::noipa]] void load() {
  auto* settings = new std::map<int, std::string>;
  for (int i = 0; i < 2000; ++i) (*settings)[i] = std::string(1000, 'x');
}

[[gnu::noipa]] void clear_stack() {
  volatile char room[1 << 16];
  for (volatile char& each : room) each = 0;
}

int main() {
  load();
  clear_stack();
}
