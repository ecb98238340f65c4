#include "report/json/json_training.hpp"

#include "analysis/training/roles.hpp"
#include "analysis/training/shortfall.hpp"
#include "report/json/json_support.hpp"
#include "report/sections/training.hpp"

namespace memtally::report {
namespace json {
namespace {

Json gpu_parts_json(const capture::GpuParts& parts, capture::CacheDetail detail) {
  using Detail = capture::CacheDetail;
  const auto from = [&](Detail least, uint64_t bytes) { return detail >= least ? Json(bytes) : Json(); };
  return {{"tensors", parts.tensors},
          {"rounding", from(Detail::segments, parts.rounding)},
          {"waiting", from(Detail::segments, parts.waiting)},
          {"cache", from(Detail::reserved, parts.cache)},
          {"private_cache", from(Detail::pools, parts.private_cache)},
          {"other_blocks", or_null(parts.other_blocks)}};
}

Json exhaustion_json(const analysis::Job& job, const capture::GpuMemory& gpu) {
  if (!gpu.exhaustion) return {};
  const capture::GpuExhaustion& failure = *gpu.exhaustion;
  return {{"count", failure.count},
          {"time_ns", failure.time_ns},
          {"bytes", failure.bytes},
          {"site", analysis::site_of(job.stacks, failure.stack).place()},
          {"op", or_null(failure.operation)},
          {"cause", analysis::kShortfallNames[static_cast<size_t>(analysis::shortfall_of(gpu, failure))]},
          {"parts", gpu_parts_json(failure.parts, gpu.detail)},
          {"device_free_bytes", or_null(failure.device_free_bytes)},
          {"largest_free_block_bytes", or_null(failure.largest_free_block)},
          {"other_processes_bytes", or_null(failure.other_processes_bytes)}};
}

Json gpu_json(const analysis::Job& job, const capture::GpuMemory& gpu) {
  Json parts = gpu_parts_json(gpu.parts, gpu.detail);
  parts["rest"] = or_null(gpu.rest_bytes);
  return {{"device", gpu.device},
          {"time_ns", gpu.time_ns},
          {"used_bytes", gpu.rest_bytes ? Json(gpu.parts.total() + *gpu.rest_bytes) : Json()},
          {"estimated", gpu.is_rest_estimated},
          {"capacity_bytes", or_null(gpu.capacity_bytes)},
          {"parts", parts},
          {"out_of_memory", exhaustion_json(job, gpu)}};
}

}  // namespace
}  // namespace json

void add_training_json(json::Json& entry, const analysis::Job& job, const analysis::Process& process) {
  json::Json roles = json::Json::array(), modules = json::Json::array();
  for (const capture::TensorRoles* memory : analysis::model_memories(process)) {
    for (json::Json& row : json::rows_json(roles_table(*memory))) roles.push_back(std::move(row));
    for (json::Json& row : json::rows_json(module_tree_table(*memory, kEveryRow)))
      modules.push_back(std::move(row));
  }
  entry["roles"] = std::move(roles);
  entry["modules"] = std::move(modules);
  entry["gpu_memory"] =
      json::array_of(process.gpus, [&](const capture::GpuMemory& gpu) { return json::gpu_json(job, gpu); });
}

void write_prediction_json(std::ostream& out, const analysis::Prediction& prediction, size_t rows) {
  using json::Json;
  const Json answer = {{"format", json::kFormat},
                       {"size", prediction.size},
                       {"device", json::or_null(prediction.device)},
                       {"tensor_peak_bytes", prediction.peak.bytes.total()},
                       {"peak_in", capture::kMomentNames[static_cast<size_t>(prediction.peak.part)]},
                       {"overhead_bytes", prediction.overhead_bytes},
                       {"total_bytes", prediction.total_bytes()},
                       {"reserved_bytes", json::or_null(prediction.reserved_bytes)},
                       {"limit_bytes", json::or_null(prediction.limit_bytes)},
                       {"fits", prediction.limit_bytes ? Json(prediction.fits) : Json()},
                       {"expandable_size", json::or_null(prediction.expandable_size)},
                       {"test_error", json::or_null(prediction.test_error)},
                       {"assumptions", prediction.assumptions},
                       {"warnings", prediction.warnings},
                       {"roles", json::rows_json(predicted_roles_table(prediction))},
                       {"buffers", json::rows_json(predicted_tensors_table(prediction, {rows}))}};
  out << json::dumped(answer, 2) << '\n';
}

}  // namespace memtally::report
