// The answer of `predict`, for a person.
#pragma once

#include "analysis/training/prediction.hpp"
#include "report/text/text.hpp"

namespace memtally::report {

void write_prediction_text(std::ostream& out, const analysis::Prediction& prediction,
                           const TextOptions& options);

}  // namespace memtally::report
