// The JSON of a PyTorch model's roles, modules and GPUs, and that of `predict`.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <ostream>

#include "analysis/training/prediction.hpp"

namespace memtally::report {

/// Adds `roles`, `modules` and `gpu_memory` to a process's entry.
void add_training_json(nlohmann::ordered_json& entry, const analysis::Job& job,
                       const analysis::Process& process);

void write_prediction_json(std::ostream& out, const analysis::Prediction& prediction, size_t rows);

}  // namespace memtally::report
