// What a run takes from the environment, and what it adds to the program's.
#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <optional>

#include "collect/launch/device_environment.hpp"

namespace memtally::collect {

/// The launcher nearest to the program comes first: torchrun and mpirun are often started by Slurm.
inline constexpr std::array kRankVariables = {"RANK",     "OMPI_COMM_WORLD_RANK", "PMIX_RANK",
                                              "PMI_RANK", "MV2_COMM_WORLD_RANK",  "SLURM_PROCID"};

/// A process's rank in a distributed job, from torchrun, MPI or Slurm. `variables` are like `environ`.
std::optional<int> find_rank(const char* const* variables);
std::string host_name();

/// Replaces %p, %h, %r and %%. Throws std::runtime_error for any other, and for %r without a rank. A worker
/// that has been restarted gets a name beside that of its earlier try.
std::string expand_output_name(const std::string& pattern, pid_t pid, std::optional<int> rank);

/// The probe's file, which is found relative to this executable. Throws std::runtime_error.
std::filesystem::path installed_probe();

/// The variables that load the probe. Throws std::runtime_error.
Variables probe_environment(const std::filesystem::path& job_directory, const DeviceOptions& devices,
                            std::vector<std::string>& warnings);

}  // namespace memtally::collect
