#include "collect/device_environment.hpp"

#include <fmt/format.h>

#include <cstdlib>

namespace memtally::collect {

std::vector<std::pair<std::string, std::string>> device_environment(const DeviceOptions& options,
                                                                    const std::string& probe_path,
                                                                    std::vector<std::string>& warnings) {
  std::vector<std::pair<std::string, std::string>> variables;
  const auto value_of = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value ? value : "");
  };
  const auto claim = [&](const char* name, std::string_view api, std::string_view flag) {
    const std::string holder = value_of(name);
    if (holder.empty() || holder == probe_path) {
      variables.emplace_back(name, probe_path);
    } else {
      warnings.push_back(
          fmt::format("{} is not recorded: {} already names {}, and it holds one library only. "
                      "Unset it, or pass {}.",
                      api, name, holder, flag));
    }
  };

  if (options.opencl) {
    std::string layers = value_of("OPENCL_LAYERS");
    if ((":" + layers + ":").find(":" + probe_path + ":") == std::string::npos)
      layers += (layers.empty() ? "" : ":") + probe_path;
    variables.emplace_back("OPENCL_LAYERS", layers);
  }
  if (options.cuda) claim("CUDA_INJECTION64_PATH", "CUDA", "--no-cuda");
  if (options.nvtx) claim("NVTX_INJECTION64_PATH", "NVTX", "--no-nvtx");
  return variables;
}

}  // namespace memtally::collect
