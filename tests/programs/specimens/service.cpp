// Holds 8 MiB of rows and an index of INDEX_MIB, and loses 3,000 bytes in three blocks and 500 in another.
// The rank that LEAKY_RANK names also keeps 64 KiB of each request.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifndef INDEX_MIB
#define INDEX_MIB 2
#endif

namespace store {

template <class Row>
struct Table {
  [[gnu::noipa]] void load(size_t count) { rows.resize(count, Row{1}); }
  std::vector<Row> rows;
};

[[gnu::noipa]] std::vector<char> build_index() { return std::vector<char>(INDEX_MIB << 20, 1); }

}  // namespace store

void* volatile sink;

[[gnu::noipa]] void forget_config() { sink = malloc(1000); }
[[gnu::noipa]] void forget_name() { sink = strdup(std::string(499, 'x').c_str()); }
[[gnu::noipa]] void remember_request() { sink = memset(malloc(64 << 10), 1, 64 << 10); }

int main() {
  store::Table<long> table;
  table.load(1 << 20);
  const std::vector<char> index = store::build_index();
#pragma GCC unroll 1
  for (int i = 0; i < 3; ++i) forget_config();
  forget_name();
  const char* leaky = getenv("LEAKY_RANK");
  for (int request = 0; leaky != nullptr && request < 200; ++request) {
    if (strcmp(leaky, getenv("OMPI_COMM_WORLD_RANK")) == 0) remember_request();
    usleep(3000);
  }
  puts("ok");
}
