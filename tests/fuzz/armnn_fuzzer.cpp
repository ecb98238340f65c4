// Feeds the Arm NN decoder a sound session with any bytes changed and any added, in two pieces.
#include <fuzzer/FuzzedDataProvider.h>

#include "collect/armnn/armnn_decoder.hpp"
#include "collect/armnn_stream.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace memtally;
  FuzzedDataProvider input(data, size);
  collect::CounterSeries series;
  collect::ArmnnDecoder decoder({}, series);
  std::string bytes = ArmnnStream{input.ConsumeBool()}.session();
  const auto any_place = [&] { return input.ConsumeIntegralInRange<size_t>(0, bytes.size() - 1); };
  for (int changes = input.ConsumeIntegralInRange(0, 8); changes > 0; --changes) {
    const size_t place = any_place();
    bytes[place] = input.ConsumeIntegral<char>();
  }
  const size_t cut = any_place();
  decoder.feed(bytes.substr(0, cut));
  decoder.feed(bytes.substr(cut) + input.ConsumeRemainingBytesAsString());
  decoder.finish();
  capture::Process process;
  series.fill(process);
  return 0;
}
