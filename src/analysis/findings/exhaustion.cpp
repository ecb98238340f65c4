// The finding for PyTorch's OutOfMemoryError: what was asked for, what was live, and what was in the way.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/rules.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/training/roles.hpp"
#include "analysis/training/shortfall.hpp"

namespace memtally::analysis::rules {
namespace {

std::string remedy_for(TensorRole role, bool trains) {
  switch (role) {
    case TensorRole::parameters:
      return "Load the model in a smaller dtype, quantize it, or spread it over several GPUs.";
    case TensorRole::gradients:
    case TensorRole::optimizer:
      return "A smaller batch will help little. Train fewer parameters, use an optimizer with less state, or "
             "shard them over several GPUs.";
    case TensorRole::activations:
      return std::string(
                 "Use a smaller batch with gradient accumulation, gradient checkpointing or mixed precision. "
                 "memtally predict finds the batch that fits.") +
             (trains ? "" : " If no backward pass is meant to follow, use torch.no_grad().");
    case TensorRole::inputs:
      return "Keep the data on the host and move one batch at a time, or use a smaller batch.";
    case TensorRole::temporaries:
      return "Use a smaller batch, or work in pieces. memtally predict finds the size that fits.";
    default:
      return "Make the largest owners hold less at once, or move what they keep to the host.";
  }
}

/// The sentence that says why, and the remedy if that follows from it alone.
std::pair<std::string, std::string> explain(const capture::GpuMemory& gpu,
                                            const capture::GpuExhaustion& failure) {
  const capture::GpuParts& parts = failure.parts;
  const std::string free = bytes_text(failure.device_free_bytes.value_or(0));
  switch (shortfall_of(gpu, failure)) {
    case Shortfall::request:
      return {"The request alone is more than the process can have.",
              "Check how its size is computed, or work in pieces."};
    case Shortfall::limit:
      return {fmt::format("The device had {} free, so a limit of the program's own refused it.", free),
              "Raise the fraction that is given to torch.cuda.set_per_process_memory_fraction, or to "
              "PYTORCH_CUDA_ALLOC_CONF."};
    case Shortfall::fragmented:
      return {fmt::format("The cache was fragmented: it had {} free, but{} the device only {}.",
                          bytes_text(parts.cache),
                          failure.largest_free_block ? fmt::format(" at most {} in one piece, and",
                                                                   bytes_text(*failure.largest_free_block))
                                                     : "",
                          free),
              failure.is_expandable ? "Its segments are expandable already, so the free pieces lie between "
                                      "live tensors. Make those that "
                                      "live long before the others."
                                    : "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."};
    case Shortfall::private_pools:
      return {
          fmt::format("{} was free in the private pools of graphs or MemPools, which nothing else can use.",
                      bytes_text(parts.private_cache)),
          "Let the graphs share one pool, or delete those that are no longer replayed."};
    case Shortfall::streams:
      return {fmt::format("{} was freed, but waited for other streams.", bytes_text(parts.waiting)),
              "Synchronize those streams sooner, or keep the tensors until they have, in place of "
              "record_stream."};
    case Shortfall::other_libraries:
      return {
          fmt::format("Other libraries in the process held {}.", bytes_text(parts.other_blocks.value_or(0))),
          fmt::format(
              "See which with --heap {}. JAX and TensorFlow take most of a GPU unless they are told not to.",
              gpu.device)};
    case Shortfall::other_processes:
      return {fmt::format("Other processes held {}.", bytes_text(failure.other_processes_bytes.value_or(0))),
              "Stop them, or use another GPU. nvidia-smi lists them."};
    case Shortfall::full:
      return {fmt::format("The device was full, with {} free and {} more in the cache.", free,
                          bytes_text(parts.cache)),
              ""};
    default:
      return {};
  }
}

Finding exhaustion_finding(const Job& job, const Process& process, const capture::GpuMemory& gpu,
                           const capture::GpuExhaustion& failure) {
  std::string evidence = fmt::format("PyTorch could not get {} on {}{} in {}.", bytes_text(failure.bytes),
                                     gpu.device, failure.operation.empty() ? "" : " for " + failure.operation,
                                     site_of(job.stacks, failure.stack).text());
  auto [cause, remedy] = explain(gpu, failure);
  if (!cause.empty()) evidence += " " + cause;

  const auto roles = std::ranges::find(process.roles, gpu.device, &TensorRoles::device);
  const capture::RoleMoment* then =
      roles == process.roles.end() ? nullptr : roles->moment(capture::RoleMoment::Kind::out_of_memory);
  const TensorRole largest = then != nullptr ? largest_role(then->bytes) : TensorRole::other;
  if (const auto live = owners(job.stacks, {gpu.live_at_exhaustion}); !live.empty()) {
    evidence += fmt::format(
        " Tensors held {}{}; {} was from {}.", bytes_text(failure.parts.tensors),
        largest == TensorRole::other || then == nullptr ? "" : ", with " + roles_text(then->bytes),
        bytes_text(live[0].values[0]), live[0].site.text());
  }
  const Heap* heap = find_heap(process, "torch@" + gpu.device);
  if (remedy.empty() && heap != nullptr &&
      highest_growth(process, std::vector{heap}).bytes > failure.parts.tensors / 4)
    remedy = "They had kept growing, so a smaller batch would only put this off: see what grows, below.";
  if (remedy.empty())
    remedy = remedy_for(largest,
                        then != nullptr && (roles->moment(capture::RoleMoment::Kind::backward) != nullptr ||
                                            failure.operation.find("Backward") != std::string::npos));

  const bool went_on = process.exit_status == 0;
  if (failure.count > 1)
    evidence += fmt::format(" This was the last of {} such errors.", count_text(failure.count));
  if (went_on) evidence += " The program caught the error and went on.";
  return {"failed-device-request", evidence, remedy, failure.bytes, !went_on};
}

}  // namespace

Found cache_exhausted(const Selection& one, const Process& process, const Heap& heap) {
  for (const capture::GpuMemory& gpu : process.gpus) {
    if (gpu.exhaustion && heap.name == "torch@" + gpu.device)
      return exhaustion_finding(one.job, process, gpu, *gpu.exhaustion);
  }
  return {};
}

}  // namespace memtally::analysis::rules
