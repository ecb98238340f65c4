// what: held by requests, a vector local to main() -> 4,000 Request objects -> 10,000 bytes each.
// build: g++ -O0 -g {src} -o {out}
// holder: requests 36..40
#include <unistd.h>
#include <string>
#include <vector>
struct Request {
  virtual ~Request() = default;
  std::string body = std::string(10000, 'x');
};
int main() {
  std::vector<Request*> requests;
  for (int i = 0; i < 4000; ++i) requests.push_back(new Request);
  sleep(1);
  for (Request* request : requests) delete request;
}
