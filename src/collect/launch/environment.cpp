#include "collect/launch/environment.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <sys/utsname.h>

#include "collect/launch/restart.hpp"
#include "collect/rss/address_owners.hpp"
#include "wire/job.hpp"

namespace memtally::collect {
namespace {

std::string find_probe(const std::filesystem::path& job_directory) {
  namespace fs = std::filesystem;
  const fs::path probe = installed_probe();
  // LD_PRELOAD has no way to quote its separators.
  if (probe.string().find_first_of(" :") == std::string::npos) return probe;
  const fs::path link = job_directory / kProbeFileName;
  fs::create_symlink(probe, link);
  return link;
}

}  // namespace

std::filesystem::path installed_probe() {
  namespace fs = std::filesystem;
  fs::path probe =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / MEMTALLY_PROBE_DIR / kProbeFileName;
  if (!fs::exists(probe))
    throw std::runtime_error(fmt::format("{} is missing; build or install memtally again", probe.string()));
  return probe;
}

std::optional<int> find_rank(const char* const* variables) {
  for (const char* name : kRankVariables) {
    const std::string prefix = std::string(name) + '=';
    for (const char* const* entry = variables; *entry; ++entry) {
      int rank = 0;
      if (std::string_view(*entry).starts_with(prefix) && absl::SimpleAtoi(*entry + prefix.size(), &rank) &&
          rank >= 0)
        return rank;
    }
  }
  return {};
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string expand_output_name(const std::string& pattern, pid_t pid, std::optional<int> rank) {
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char letter = pattern[i] == '%' ? pattern[++i] : '%';
    if (letter == '%') {
      name += pattern[i];
    } else if (letter == 'p') {
      name += std::to_string(pid);
    } else if (letter == 'h') {
      name += host_name();
    } else if (letter != 'r') {
      throw std::runtime_error(
          fmt::format("-o {}: % must be followed by p (pid), h (host), r (rank) or another %", pattern));
    } else if (rank) {
      name += std::to_string(*rank);
    } else {
      throw std::runtime_error(fmt::format(
          "-o {}: there is no rank for %r; put memtally run after torchrun, mpirun or srun, or use %p",
          pattern));
    }
  }
  return name_for_this_try(name);
}

Variables probe_environment(const std::filesystem::path& job_directory, const DeviceOptions& devices,
                            std::vector<std::string>& warnings) {
  const std::string probe = find_probe(job_directory);
  Variables variables = device_environment(devices, probe, warnings);
  variables.emplace_back(wire::kJobVariable, job_directory);

  // The probe goes first, so that it sees calls that a preloaded allocator serves. The probe of an outer run
  // is left out.
  std::string preload = probe;
  const std::string others = variable_or_empty("LD_PRELOAD");
  for (const absl::string_view entry : absl::StrSplit(others, absl::ByAnyChar(" :"), absl::SkipEmpty())) {
    if (!std::string(entry).ends_with(kProbeFileName)) preload.append(":").append(entry.data(), entry.size());
  }
  variables.emplace_back("LD_PRELOAD", preload);
  // GCC's AddressSanitizer refuses to start unless it is first, though it works as the next allocator in
  // line.
  const std::string asan = variable_or_empty("ASAN_OPTIONS");
  variables.emplace_back("ASAN_OPTIONS", asan + (asan.empty() ? "" : ":") + "verify_asan_link_order=0");
  return variables;
}

}  // namespace memtally::collect
