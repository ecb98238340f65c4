// Every way to name and nest an NVTX range. Each allocation's size tells which range should own it.
#include <cstdio>
#include <cstdlib>
#include <nvtx3/nvtx3.hpp>
#include <thread>

void pop_in_library();
nvtxDomainHandle_t domain_from_library();

namespace {

struct Engine {
  static constexpr const char* name = "engine";
};

void allocate(size_t bytes) {
  void* volatile block = std::malloc(bytes);
  std::free(block);
}

}  // namespace

int main() {
  pop_in_library();  // Nothing is open.
  const int depth = nvtxRangePushA("outer");
  allocate(100);
  nvtxRangePushW(L"größe ✓ 🙂");
  allocate(200);
  pop_in_library();
  nvtxRangePop();

  for (int i = 0; i < 3; ++i) {
    const nvtx3::scoped_range range("scoped");
    allocate(300);
  }
  {
    const nvtx3::registered_string_in<Engine> name("registered");
    const nvtx3::scoped_range_in<Engine> range(name);
    allocate(400);
  }

  // Each domain has its own stack, so these two overlap without nesting.
  nvtxRangePushA("ends first");
  nvtxDomainRangePushEx(nvtx3::domain::get<Engine>(), nvtx3::event_attributes("ends last").get());
  nvtxRangePop();
  allocate(500);
  nvtxDomainRangePop(domain_from_library());

  const nvtxRangeId_t handed_over = nvtxRangeStartA("crosses threads");
  std::thread([&] { nvtxRangeEnd(handed_over); }).join();
  allocate(1 << 20);
  nvtxMarkA("a mark");
  nvtxRangeEnd(0);
  std::printf("%d\n", depth);
}
