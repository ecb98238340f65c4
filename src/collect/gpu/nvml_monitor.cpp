#include "collect/gpu/nvml_monitor.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/block_signals.hpp"
#include "memtally/clock.hpp"

namespace memtally::collect {
namespace {

/// The few functions that are needed, so that memtally builds without NVML's header. Each returns 0 on
/// success.
struct Nvml {
  struct Memory {
    uint64_t total, free, used;
  };
  struct Process {
    uint32_t pid;
    uint64_t used_bytes;
    uint32_t instances[2];
  };
  static constexpr int kInsufficientSize = 7;
  static constexpr uint64_t kNotAvailable = UINT64_MAX;

  bool start() {
    void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    const auto find = [&]<class Function>(const char* name, Function*& function) {
      return (function = reinterpret_cast<Function*>(dlsym(library, name))) != nullptr;
    };
    int (*initialise)() = nullptr;
    return library != nullptr && find("nvmlInit_v2", initialise) &&
           find("nvmlDeviceGetCount_v2", count_gpus) && find("nvmlDeviceGetHandleByIndex_v2", gpu_at) &&
           find("nvmlDeviceGetUUID", uuid_of) && find("nvmlDeviceGetMemoryInfo", memory_of) &&
           find("nvmlDeviceGetComputeRunningProcesses_v3", processes_of) && initialise() == 0;
  }

  GpuSample::Gpu read(void* handle) {
    std::array<char, 96> uuid{};
    Memory memory{};
    if (uuid_of(handle, uuid.data(), uuid.size() - 1) != 0 || memory_of(handle, &memory) != 0) return {};
    GpuSample::Gpu gpu{uuid.data(), memory.total};
    auto count = static_cast<unsigned>(processes.size());
    const int status = processes_of(handle, &count, processes.data());
    // The next sample has the room.
    if (status == kInsufficientSize) processes.resize(2 * std::max<size_t>(count, processes.size()));
    for (size_t index = 0; status == 0 && index < std::min<size_t>(count, processes.size()); ++index) {
      const Process& process = processes[index];
      if (process.used_bytes != kNotAvailable)
        gpu.used_bytes[static_cast<int32_t>(process.pid)] = process.used_bytes;
    }
    return gpu;
  }

  GpuSample sample() {
    GpuSample sample{monotonic_ns()};
    unsigned count = 0;
    if (count_gpus(&count) != 0) return sample;
    for (unsigned index = 0; index < count; ++index) {
      if (void* handle = nullptr; gpu_at(index, &handle) == 0) sample.gpus.push_back(read(handle));
    }
    return sample;
  }

  int (*count_gpus)(unsigned* count) = nullptr;
  int (*gpu_at)(unsigned index, void** handle) = nullptr;
  int (*uuid_of)(void* handle, char* text, unsigned room) = nullptr;
  int (*memory_of)(void* handle, Memory* memory) = nullptr;
  int (*processes_of)(void* handle, unsigned* count, Process* processes) = nullptr;
  std::vector<Process> processes{16};
};

}  // namespace

struct NvmlMonitor::Shared {
  std::atomic<bool> is_stopped = false;
  std::mutex mutex;
  std::shared_ptr<const GpuSample> latest;
};

NvmlMonitor::~NvmlMonitor() {
  if (shared_) shared_->is_stopped = true;
}

void NvmlMonitor::sample_until_stopped(Shared& shared) {
  // NVML takes locks of the driver's that the program's own calls need too, so it gets little of the time.
  constexpr uint64_t kMinPauseNs = 100'000'000, kPausePerCall = 100;
  Nvml nvml;
  if (!nvml.start()) return;
  while (!shared.is_stopped) {
    auto sample = std::make_shared<const GpuSample>(nvml.sample());
    const uint64_t took_ns = monotonic_ns() - sample->begin_ns;
    {
      const std::lock_guard lock(shared.mutex);
      shared.latest = std::move(sample);
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::max(kMinPauseNs, kPausePerCall * took_ns)));
  }
}

std::shared_ptr<const GpuSample> NvmlMonitor::latest() {
  if (!shared_) {
    shared_ = std::make_shared<Shared>();
    const base::ScopedBlockSignals blocked;
    try {
      std::thread([shared = shared_] { sample_until_stopped(*shared); }).detach();
    } catch (const std::system_error&) {
      return nullptr;  // The job has used up its threads.
    }
  }
  const std::lock_guard lock(shared_->mutex);
  return shared_->latest;
}

}  // namespace memtally::collect
