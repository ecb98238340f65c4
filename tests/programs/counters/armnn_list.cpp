// Lists the counters of the Arm NN capture file on its standard input.
#include <iostream>
#include <iterator>

#include "collect/armnn/armnn_decoder.hpp"

int main() {
  memtally::collect::CounterSeries series;
  memtally::collect::ArmnnDecoder decoder({}, series);
  decoder.feed(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  decoder.finish();
  for (const auto& counter : decoder.counters())
    std::cout << counter.first_uid << ' ' << counter.category << ' ' << counter.name << '\n';
  std::cerr << decoder.error();
  return !decoder.error().empty();
}
