// what: held by the static g_sessions -> 40,000 map nodes -> Session -> 1,000 bytes each.
// build: g++ -O1 -g -pthread {src} -o {out}
// holder: g_sessions 36..46
// unheld: lost 0..1
#include <unistd.h>
#include <map>
#include <memory>
#include <vector>
struct Session {
  std::vector<char> buffer = std::vector<char>(1000);
};
static std::map<int, std::shared_ptr<Session>> g_sessions;
int main() {
  for (int i = 0; i < 40000; ++i) g_sessions[i] = std::make_shared<Session>();
  sleep(1);
}
