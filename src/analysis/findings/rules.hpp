// The rules that make findings. Each is about a process, a heap or a device. Private to this folder.
#pragma once

#include <optional>

#include "analysis/findings/findings.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis::rules {

using Found = std::optional<Finding>;

/// Less than this is not worth a person's time.
constexpr uint64_t kNotablePartBytes = 32 * kMiB;
/// Whether a remedy that saves `bytes` is worth giving to a program that needs `total`.
inline bool is_notable(uint64_t bytes, uint64_t total) {
  return bytes >= std::max(kNotablePartBytes, total / 7);
}

/// For a job or a selection.
std::string_view about(const auto& figures) { return figures.is_sampled() ? "about " : ""; }

// shortage.cpp
Found out_of_memory(const Job& job, const Process& process);
Found cut_off(const Job& job, const Process& process);
Found failed_request(const Selection& one, const Process& process, const Heap& heap);
Found failed_device_request(const Selection& one, const Process& process, const Heap& heap);

// exhaustion.cpp
Found cache_exhausted(const Selection& one, const Process& process, const Heap& heap);

// preallocation.cpp
Found preallocated(const Selection& one, const Process& process, const Heap& heap);

// growing.cpp
Found growth(const Selection& one, const Process& process, const Heap& heap);

// resident.cpp
Found kept_by_allocator(const Job& job, const Process& process);
Found padding(const Job& job, const Process& process);
Found mapped_files(const Job& job, const Process& process);
Found untracked(const Job& job, const Process& process);
Found copy_on_write(const Job& job, const Process& process);
Found reference_cycles(const Job& job, const Process& process);

// habits.cpp
Found temporaries(const Selection& one, const Process& process, const Heap& heap);
Found buffer_misuse(const Job& job, const Process& process);
Found transfers_dominate(const Job& job, const capture::Device& device);
Found tiny_copies(const Job& job, const capture::Device& device);

}  // namespace memtally::analysis::rules
