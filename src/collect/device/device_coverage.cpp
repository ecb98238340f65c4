#include "collect/device/device_coverage.hpp"

#include "symbols/elf_file.hpp"

namespace memtally::collect {
namespace {

constexpr size_t kMaxCoverageNotes = 16;

}  // namespace

void DeviceCoverage::on_state(const wire::DeviceApiState& state) {
  using State = wire::DeviceApiState::State;
  Api& api = state.api == wire::DeviceApi::opencl ? opencl_ : cuda_;
  const auto is = [&](auto... states) { return ((state.state == states) || ...); };
  if (is(State::started, State::started_without_work)) api.started = true;
  if (is(State::started_without_work)) api.records_work = false;
  if (is(State::finished)) api.finished = true;
  if (is(State::stopped)) api.stopped = true;
  if (is(State::work_stopped)) api.work_stopped = true;
  if (is(State::failed, State::stopped)) api.failure = state.detail;
  if (is(State::partial, State::work_stopped) && partial_.size() < kMaxCoverageNotes)
    partial_.emplace(state.detail);
}

void DeviceCoverage::notice_library(std::string_view path) {
  // Wheels rename the libraries that they bundle, as in libOpenCL-1a2b3c4d.so.1.0.0.
  std::string_view name = path.substr(path.rfind('/') + 1);
  has_nvidia_opencl_ |= name.starts_with("libnvidia-opencl.");
  name = name.substr(0, name.find_first_of(".-"));
  opencl_.loaded |= name == "libOpenCL";
  cuda_.loaded |= name == "libcuda";
  has_cuda_runtime_ |= name == "libcudart";
}

std::string DeviceCoverage::opencl_gap() const {
  if (opencl_.started || !opencl_.loaded) return {};
  if (!options_.opencl) return "it was turned off with --no-opencl";
  return "libOpenCL is loaded but never started memtally's layer: the program made no OpenCL call, "
         "OPENCL_LAYERS did not reach it, or its loader knows no layers (ocl-icd needs 2.3.0)";
}

std::string DeviceCoverage::cuda_gap(const std::string& executable) const {
  if (cuda_.started) return {};
  // nvcc links its runtime statically by default, so without a driver no library betrays a CUDA program.
  if (!executable_has_cuda_code_ && !executable.empty())
    executable_has_cuda_code_ = symbols::ElfFile(executable).section(".nv_fatbin") != nullptr;
  // NVIDIA's OpenCL driver loads libcuda for its own ends.
  const bool wants_driver = cuda_.loaded && !has_nvidia_opencl_;
  if (!wants_driver && !has_cuda_runtime_ && !executable_has_cuda_code_.value_or(false)) return {};
  if (!options_.cuda) return "it was turned off with --no-cuda";
  if (!cuda_.loaded) return "the program has CUDA code but loaded no NVIDIA driver (libcuda)";
  return "libcuda is loaded but never started memtally's injection: the program did not initialise CUDA, "
         "the driver could not start, or CUDA_INJECTION64_PATH did not reach it";
}

void DeviceCoverage::fill(capture::Process& process) const {
  // A forked child has its parent's libraries, which will not start an adapter again.
  const auto add_gap = [&](const char* name, const Api& api, const std::string& silence) {
    const std::string& reason = !api.failure.empty() || process.forked ? api.failure : silence;
    if (!reason.empty()) process.device_gaps.push_back({name, reason});
    if (api.stopped || api.work_stopped) ++process.lost_device_events;
  };
  add_gap("opencl", opencl_, opencl_gap());
  add_gap("cuda", cuda_, cuda_gap(process.executable));
  process.warnings.insert(process.warnings.end(), partial_.begin(), partial_.end());
}

}  // namespace memtally::collect
