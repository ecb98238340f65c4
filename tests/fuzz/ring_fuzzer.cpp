// Writes any records and messages to a ring, scribbles over it, and keeps the books from it.
#include <fuzzer/FuzzedDataProvider.h>

#include "collect/process/process_state.hpp"
#include "wire/ring_writer.hpp"

namespace {

using namespace memtally;

struct Deaf final : collect::ProcessListener {
  void on_about_to_shrink(bool) override {}
  void on_process_event(const collect::Event&) override {}
};

/// Mostly small, so that events name the same things.
uint64_t any_word(FuzzedDataProvider& input) {
  const auto small = input.ConsumeIntegral<uint8_t>();
  if (small < 224) return small < 192 ? small % 8 : uint64_t{small % 8U} << 12;
  return small < 240 ? UINT64_MAX - small % 4 : input.ConsumeIntegral<uint64_t>();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kSlots = wire::kMinSlots;
  constexpr size_t kBytes = wire::ring_bytes(kSlots);
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto* header = static_cast<wire::RingHeader*>(memory);
  wire::JobPage job{};
  const wire::RingWriter writer(header, kSlots, &job);

  FuzzedDataProvider input(data, size);
  collect::RunContext run{.sample_bytes = input.ConsumeBool() ? 4096U : 0U};
  Deaf listener;
  collect::ProcessState state(run, {.ring = {header, collect::Unmap{kBytes}}, .slots = kSlots}, listener, 0);
  uint64_t now_ns = 0;
  while (input.remaining_bytes() > 0) {
    const auto choice = input.ConsumeIntegral<uint8_t>();
    const wire::ThreadIndex thread{choice % 2U};
    if (choice < 64) {
      const std::array words{any_word(input), any_word(input), any_word(input)};
      writer.write(static_cast<wire::SlotKind>(choice / 8), thread, words[0], words[1], words[2]);
    } else if (choice < 240) {
      const auto kind =
          wire::kind_in(static_cast<wire::Family>(choice / 2 % 7), input.ConsumeIntegralInRange(0, 23));
      const size_t count = input.ConsumeIntegralInRange(0, 16);
      writer.write_message(kind, thread, any_word(input), count, [&](auto put) {
        for (size_t i = 0; i < count; ++i) put(any_word(input));
      });
    } else if (choice < 244) {
      const auto index = input.ConsumeIntegralInRange<size_t>(0, 1024);
      static_cast<uint64_t*>(memory)[index] = any_word(input);
    } else {
      state.drain(now_ns += 1'000'000);
    }
  }
  state.drain_remains(now_ns);
  capture::Process process;
  state.fill(process);
  return 0;
}
