// memtally predict: what a PyTorch program needs at another size, from runs at small ones.
#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/inputs.hpp"
#include "cli/output.hpp"
#include "cli/size.hpp"
#include "report/json/json_training.hpp"
#include "report/text/prediction.hpp"

namespace memtally::cli {
namespace {

std::vector<analysis::SizedJob> load_sized_runs(const std::vector<std::string>& operands) {
  std::map<uint64_t, std::string> paths;
  for (const std::string& operand : operands) {
    const size_t sign = operand.find('=');
    const auto size = sign == std::string::npos ? std::nullopt : parse_count(operand.substr(0, sign));
    if (size.value_or(0) == 0 || sign + 1 == operand.size())
      throw UsageError(fmt::format("'{}' is not a size above 0 and a capture, such as 2=batch2.db", operand));
    if (!paths.emplace(*size, operand.substr(sign + 1)).second)
      throw UsageError(fmt::format("two captures have the size {}; each needs one of its own", *size));
  }
  if (paths.size() < 2)
    throw UsageError("it takes captures at two sizes or more, such as 1=batch1.db 2=batch2.db");
  std::vector<analysis::SizedJob> runs;
  runs.reserve(paths.size());
  for (const auto& [size, path] : paths)
    runs.push_back({size, analysis::load_job({&path, 1}, {.trace = true})});
  return runs;
}

std::optional<std::string> chosen_device(const Arguments& arguments) {
  std::optional<std::string> device = arguments.text("--device");
  if (!device) return device;
  absl::RemoveExtraAsciiWhitespace(&*device);
  absl::AsciiStrToLower(&*device);
  return *device == "host" || *device == "cpu" ? "" : *device == "cuda" ? "cuda:0" : *device;
}

int predict(const Arguments& arguments) {
  refuse_together(arguments, "--at", "--fit");
  const auto size = arguments.count("--at");
  const auto limit = arguments.size("--fit");
  if (!size && !limit) throw UsageError("give a size with --at, or an amount of memory with --fit");
  if (size == 0) throw UsageError("--at needs a size above 0");
  const report::TextOptions options{terminal_style(), {arguments.count("--rows")}};
  const std::vector<analysis::SizedJob> runs = load_sized_runs(arguments.operands);
  const analysis::Predictor predictor(runs, chosen_device(arguments));
  const analysis::Prediction prediction =
      size ? predictor.at(*size) : predictor.largest_within(limit.value_or(0));
  write_output({}, [&](std::ostream& out) {
    if (!arguments.has("--json")) return report::write_prediction_text(out, prediction, options);
    report::write_prediction_json(out, prediction, options.extent.rows_or(report::kEveryRow));
  });
  return 0;
}

const Registered kPredict({
    .name = "predict",
    .summary = "Say what a PyTorch program needs at a larger size, or which size fits",
    .position = 45,
    .operands = {{"SIZE=FILE", "A capture and its batch size, or any other size that is all that differs",
                  Operand::Count::many}},
    .options = {{"--at", "N", "Predict the memory at this size"},
                {"--fit", "SIZE", "Find the largest size that needs no more memory than this"},
                {"--device", "NAME", "Such as cuda:1 or host. By default the fullest GPU, or else the host"},
                {"--rows", "N", "List this many of the tensors"},
                {"--json", "", "Write JSON, for scripts"}},
    .examples = {{"What batch 64 needs", "memtally predict 1=batch1.db 2=batch2.db --at 64"},
                 {"The largest batch for a GPU, tested by a third run",
                  "memtally predict 1=batch1.db 2=batch2.db 4=batch4.db --fit 80GiB"}},
    .run = predict,
});

}  // namespace
}  // namespace memtally::cli
