// Compilers and linkers that a job runs, as torch.compile and Triton do. They build one structure and exit,
// and the user can do nothing about how.
#pragma once

#include <algorithm>
#include <array>

#include "analysis/stacks/names.hpp"
#include "capture/model/model.hpp"

namespace memtally::analysis {

/// False for the job's first process, which the user has chosen to look at.
inline bool is_build_tool(const capture::Process& process) {
  constexpr auto kTools =
      std::to_array<std::string_view>({"as", "cc1", "cc1plus", "cicc", "clang", "clang++", "cudafe++", "f951",
                                       "ld", "lld", "llc", "lto1", "mold", "ptxas", "rustc"});
  // They come as "clang-14", "ld.gold" and "x86_64-linux-gnu-as" too.
  std::string_view name = base_name(process.executable);
  if (const size_t target = name.rfind("-gnu-"); target != std::string_view::npos)
    name.remove_prefix(target + 5);
  return process.parent && std::ranges::count(kTools, name.substr(0, name.find_first_of("-."))) > 0;
}

}  // namespace memtally::analysis
