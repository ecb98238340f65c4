#include "collect/launch/device_environment.hpp"

#include <fmt/format.h>

#include "wire/device_events.hpp"

namespace memtally::collect {

Variables device_environment(const DeviceOptions& options, const std::string& probe_path,
                             std::vector<std::string>& warnings) {
  Variables variables;
  const auto set_if_free = [&](const char* name, std::string_view api, std::string_view flag) {
    const std::string present = variable_or_empty(name);
    if (present.empty() || present == probe_path) {
      variables.emplace_back(name, probe_path);
    } else {
      warnings.push_back(
          fmt::format("{} is not recorded: {} already names {}, and it holds one library only. "
                      "Unset it, or pass {}.",
                      api, name, present, flag));
    }
  };

  if (options.opencl) {
    std::string layers = variable_or_empty("OPENCL_LAYERS");
    if ((":" + layers + ":").find(":" + probe_path + ":") == std::string::npos)
      layers += (layers.empty() ? "" : ":") + probe_path;
    variables.emplace_back("OPENCL_LAYERS", layers);
  }
  if (options.cuda) set_if_free("CUDA_INJECTION64_PATH", "CUDA", "--no-cuda");
  if (options.nvtx) set_if_free("NVTX_INJECTION64_PATH", "NVTX", "--no-nvtx");
  // An outer run may have set it.
  if (!options.kernels || !variable_or_empty(wire::kNoKernelsVariable).empty())
    variables.emplace_back(wire::kNoKernelsVariable, options.kernels ? "0" : "1");
  return variables;
}

}  // namespace memtally::collect
