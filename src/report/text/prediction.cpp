#include "report/text/prediction.hpp"

#include <fmt/core.h>

#include <cmath>

#include "report/sections/training.hpp"
#include "report/text/draw_table.hpp"

namespace memtally::report {

void write_prediction_text(std::ostream& out, const analysis::Prediction& prediction,
                           const TextOptions& options) {
  constexpr std::array kPlaces = {"", " in the forward pass", " in the backward pass", " in the optimizer"};
  TerminalWriter terminal(out, options.style);
  const std::string place = prediction.device.empty() ? "the host" : prediction.device;
  if (prediction.limit_bytes) {
    const std::string limit = bytes_text(*prediction.limit_bytes);
    terminal.line(prediction.fits ? fmt::format("The largest size that fits in {} is {}.", limit,
                                                count_text(prediction.size))
                                  : fmt::format("No size fits in {}.", limit),
                  Tone::strong);
  }
  if (prediction.expandable_size) {
    terminal.paragraph("", fmt::format("Beyond that, PyTorch's cache can be too fragmented. With "
                                       "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, {} fits.",
                                       count_text(*prediction.expandable_size)));
  }
  terminal.paragraph(
      "",
      fmt::format("At size {}, the tensors on {} peak at {}{}, and the process needs {} {} there.",
                  count_text(prediction.size), place, bytes_text(prediction.peak.bytes.total()),
                  prediction.parts.size() > 1 ? kPlaces[static_cast<size_t>(prediction.peak.part)] : "",
                  prediction.device.empty() ? "about" : "at least", bytes_text(prediction.total_bytes())));
  if (prediction.reserved_bytes && !prediction.limit_bytes) {
    terminal.paragraph(
        "", fmt::format("If the GPU has room, PyTorch's cache will reserve about {} for those tensors.",
                        bytes_text(*prediction.reserved_bytes)));
  }
  terminal.paragraph("",
                     prediction.test_error
                         ? fmt::format("As a test, the smaller runs predict the largest to within {:.1f}%.",
                                       std::max(1.0, std::ceil(1000 * std::abs(*prediction.test_error))) / 10)
                         : "A capture at a third size would test this.");
  write_some(terminal, "Warning: ", prediction.warnings, {kEveryRow});
  draw_section(terminal, predicted_roles_table(prediction));
  draw_section(terminal, predicted_tensors_table(prediction, options.extent));
  terminal.heading("Assumed");
  for (const std::string& assumption : prediction.assumptions) terminal.paragraph("  • ", assumption);
}

}  // namespace memtally::report
