#include "probe/adapters/cuda/devices.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>
#include <span>

#include "probe/adapters/cuda/injection.hpp"

namespace memtally::probe::cuda {
namespace {

// One bit for each ordinal.
constinit std::atomic<uint64_t> seen_devices = 0;
constinit std::atomic<uint64_t> named_devices = 0;

using GetUuid = CUresult (*)(CUuuid*, CUdevice);
constinit decltype(&cuDeviceGetName) get_device_name = nullptr;
// The two differ for a partition of a GPU (MIG), where the first answers for the whole GPU.
constinit GetUuid get_gpu_uuid = nullptr;
constinit GetUuid get_partition_uuid = nullptr;
constinit decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode = nullptr;

/// Leaves `text` alone if the driver does not say.
void write_uuid(CUdevice device, std::span<char> text) {
  CUuuid gpu{}, partition{};
  const bool has_gpu = get_gpu_uuid && get_gpu_uuid(&gpu, device) == CUDA_SUCCESS;
  const bool has_partition = get_partition_uuid && get_partition_uuid(&partition, device) == CUDA_SUCCESS;
  if (!has_gpu && !has_partition) return;
  const bool is_partition = has_gpu && has_partition && std::memcmp(&gpu, &partition, sizeof gpu) != 0;
  size_t length = std::snprintf(text.data(), text.size(), "%s", is_partition ? "MIG" : "GPU");
  for (int index = 0; const char byte : (has_partition ? partition : gpu).bytes) {
    const bool starts_group = index == 0 || index == 4 || index == 6 || index == 8 || index == 10;
    length += std::snprintf(&text[length], text.size() - length, "%s%02x", starts_group ? "-" : "",
                            static_cast<unsigned char>(byte));
    ++index;
  }
}

}  // namespace

void find_driver_functions() {
  if (void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) {
    const auto resolve = [&]<class Function>(Function& function, const char* name) {
      function = reinterpret_cast<Function>(dlsym(driver, name));
    };
    resolve(get_device_name, "cuDeviceGetName");
    resolve(get_gpu_uuid, "cuDeviceGetUuid");
    resolve(get_partition_uuid, "cuDeviceGetUuid_v2");
    resolve(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  }
  dlerror();
}

uint64_t seen_device(uint32_t ordinal) {
  if (ordinal < 64 && !(seen_devices >> ordinal & 1)) seen_devices |= uint64_t{1} << ordinal;
  return ordinal;
}

void allow_calls_during_capture() {
  // Until a device has been seen, the driver may still be starting.
  if (!exchange_capture_mode || seen_devices == 0) return;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  if (exchange_capture_mode(&mode) == CUDA_SUCCESS) exchange_capture_mode = nullptr;
}

void name_new_devices() {
  const uint64_t seen = seen_devices;
  for (uint64_t fresh = seen & ~named_devices.fetch_or(seen); fresh != 0; fresh &= fresh - 1) {
    const int ordinal = std::countr_zero(fresh);
    const auto device = static_cast<uint64_t>(ordinal);
    char name[256] = "";
    char uuid[48] = "";
    if (!get_device_name || get_device_name(name, sizeof name - 1, ordinal) != CUDA_SUCCESS) continue;
    write_uuid(ordinal, uuid);
    send(wire::DeviceNamed{kApi, device, device, name, uuid});
  }
}

}  // namespace memtally::probe::cuda
