#include "report/sections/training.hpp"

#include <fmt/core.h>

#include "analysis/training/roles.hpp"

namespace memtally::report {
namespace {

using capture::RoleBytes;
using capture::RoleMoment;

constexpr std::array kStepParts = {RoleMoment::Kind::forward, RoleMoment::Kind::backward,
                                   RoleMoment::Kind::optimizer};

std::string on_device(const std::string& device) { return device.empty() ? "" : " on " + device; }

Column part_column(RoleMoment::Kind part, int flags = 0) {
  constexpr std::array<std::string_view, 4> kKeys = {"", "forward_bytes", "backward_bytes",
                                                     "optimizer_bytes"};
  const auto index = static_cast<size_t>(part);
  return {fmt::format("in {}", capture::kMomentNames[index]), kKeys[index], Kind::bytes,
          Column::sparse | flags};
}

/// Each role's number, that of the most `bytes` first, without those that have none.
std::vector<size_t> roles_by(const RoleBytes& bytes) {
  std::vector<size_t> order;
  for (size_t role = 0; role < bytes.size(); ++role) {
    if (bytes[role] > 0) order.push_back(role);
  }
  std::ranges::stable_sort(order, std::greater{}, [&](size_t role) { return bytes[role]; });
  return order;
}

Cell role_cell(size_t role) {
  return worded(std::string(capture::kRoleNames[role]),
                std::string(analysis::role_label(static_cast<capture::TensorRole>(role))));
}

Table modules_table(const capture::TensorRoles& roles, Kind name_kind) {
  Table table{roles.modules.empty() ? "" : "Modules" + on_device(roles.device),
              "the most that each had of each role",
              {{"module", "name", name_kind},
               {"", "model", Kind::name, Column::json_only},
               {"", "device", Kind::name, Column::json_only}},
              "A module includes those inside it. A result counts for the module that made it."};
  for (const std::string_view name : capture::kRoleNames)
    table.columns.push_back({std::string(name), name, Kind::bytes, Column::sparse});
  table.columns.push_back({"class", "class", Kind::aside});
  return table;
}

Row module_row(const capture::TensorRoles& roles, const capture::ModuleRoles& module, std::string label) {
  Row row{worded(module.name, std::move(label)), {module.model}, known(roles.device)};
  for (const uint64_t bytes : module.peak_bytes) row.push_back({bytes});
  row.push_back({module.type});
  return row;
}

void add_module_rows(Table& table, const capture::TensorRoles& roles, const analysis::ModuleNode& node,
                     size_t depth, uint64_t least_bytes) {
  const capture::ModuleRoles& module = *node.module;
  if (module.peak_bytes.total() < least_bytes) return;
  table.rows.push_back(module_row(roles, module, module.name.empty() ? module.model : module.name));
  table.rows.back()[0].depth = depth;
  for (const analysis::ModuleNode& child : node.children)
    add_module_rows(table, roles, child, depth + 1, least_bytes);
}

}  // namespace

Table roles_table(const capture::TensorRoles& roles) {
  const auto bytes_at = [&](RoleMoment::Kind kind, size_t role) {
    const RoleMoment* moment = roles.moment(kind);
    return moment != nullptr ? Cell{moment->bytes[role]} : Cell();
  };
  const bool trains = roles.moment(RoleMoment::Kind::backward) != nullptr;
  Table table{"Tensors by role" + on_device(roles.device),
              bytes_text(analysis::tensor_peak_bytes(roles)) + " at the peak",
              {{"role", "role", Kind::label},
               {"", "device", Kind::name, Column::json_only},
               {"at the peak", "at_peak_bytes", Kind::bytes, Column::bar | Column::sparse},
               {"its highest", "peak_bytes", Kind::bytes}},
              "Each role has its own highest moment. The last columns are from the highest step."};
  if (trains && roles.step_number > 0)
    table.note += fmt::format(", and at the top of each part of step {}", count_text(roles.step_number));
  for (const RoleMoment::Kind part : kStepParts)
    table.columns.push_back(part_column(part, trains ? 0 : Column::json_only));
  table.columns.push_back({"over the step", "course", Kind::trend, Column::detail});
  table.add_rows(roles_by(roles.peak_bytes), kEveryRow, [&](size_t role) {
    Row row{role_cell(role),
            known(roles.device),
            bytes_at(RoleMoment::Kind::peak, role),
            {roles.peak_bytes[role]}};
    for (const RoleMoment::Kind part : kStepParts) row.push_back(bytes_at(part, role));
    std::vector<uint64_t> course;
    for (const RoleMoment& moment : roles.moments) {
      if (moment.kind == RoleMoment::Kind::course) course.push_back(moment.bytes[role]);
    }
    row.push_back({std::move(course)});
    return row;
  });
  return table;
}

Table leading_modules_table(const capture::TensorRoles& roles, const Extent& extent) {
  const auto leading = analysis::leading_modules(roles);
  const bool has_one_model = std::ranges::all_of(leading, [&](const capture::ModuleRoles* each) {
    return each->name.empty() || each->model == leading[0]->model;
  });
  Table table = modules_table(roles, Kind::name);
  const auto weight = [](const capture::ModuleRoles* module) { return module->peak_bytes.total(); };
  table.add_rows(leading, extent.shown(kFewRows, leading, weight), [&](const capture::ModuleRoles* module) {
    return module_row(roles, *module,
                      module->name.empty() ? module->model
                      : has_one_model      ? module->name
                                           : module->model + "." + module->name);
  });
  return table;
}

Table module_tree_table(const capture::TensorRoles& roles, size_t max_rows) {
  std::vector<uint64_t> weights;
  for (const capture::ModuleRoles& module : roles.modules) weights.push_back(module.peak_bytes.total());
  std::ranges::sort(weights, std::greater{});
  Table table = modules_table(roles, Kind::tree);
  for (const analysis::ModuleNode& tree : analysis::module_trees(roles))
    add_module_rows(table, roles, tree, 0, max_rows < weights.size() ? weights[max_rows] + 1 : 0);
  table.left_out = roles.modules.size() - table.rows.size();
  return table;
}

Table gpu_table(const Subject& subject, const capture::GpuMemory& gpu) {
  const capture::GpuParts& parts = gpu.parts;
  if (parts.reserved() == 0 && !gpu.rest_bytes) return {};
  const uint64_t total = parts.total() + gpu.rest_bytes.value_or(0);
  Table table{"Memory on " + gpu.device,
              fmt::format("{}{}{}, at {}", marked(bytes_text(total), gpu.is_rest_estimated),
                          gpu.capacity_bytes ? " of " + bytes_text(*gpu.capacity_bytes) : "",
                          gpu.rest_bytes ? " as nvidia-smi counts it" : "", subject.time_text(gpu.time_ns)),
              {{"bytes", "", Kind::bytes}, {"share", "", Kind::share}, {"part", "", Kind::label}},
              "The moment at which the process held most of the GPU, and had most tensors in that."};
  const auto add = [&](uint64_t bytes, std::string label, bool is_estimate = false) {
    if (bytes > 0)
      table.rows.push_back({{bytes, is_estimate},
                            {static_cast<double>(bytes) / static_cast<double>(total)},
                            {std::move(label)}});
  };
  add(parts.tensors, "PyTorch's tensors");
  add(parts.rounding, "rounding up to blocks");
  add(parts.waiting, "freed, but waiting for other streams");
  add(parts.cache, "free in PyTorch's cache");
  add(parts.private_cache, "free in the pools of graphs and MemPools");
  add(parts.other_blocks.value_or(0),
      parts.reserved() > 0 ? "other blocks from the driver" : "blocks from the driver");
  // A pool of the driver's is what the back end cudaMallocAsync has in place of a cache.
  const bool has_driver_pool = parts.tensors > 0 && gpu.detail == capture::CacheDetail::blocks;
  add(gpu.rest_bytes.value_or(0),
      fmt::format("{}{}CUDA's context, code and local memory", parts.other_blocks ? "" : "other libraries, ",
                  has_driver_pool ? "the free part of the driver's pool, " : ""),
      gpu.is_rest_estimated);
  if (!gpu.rest_bytes)
    table.remarks.emplace_back(
        "NVML gave no figure for this process, so what nvidia-smi adds to this is not known.");
  return table;
}

Table predicted_roles_table(const analysis::Prediction& prediction) {
  Table table{"Tensors by role",
              prediction.parts.size() > 1 ? "at the top of each part of the step" : "",
              {{"role", "role", Kind::label}, {"at the peak", "at_peak_bytes", Kind::bytes, Column::sparse}}};
  RoleBytes highest;
  for (const analysis::ScaledStep::Peak& peak : prediction.parts) {
    table.columns.push_back(part_column(peak.part, prediction.parts.size() > 1 ? 0 : Column::json_only));
    for (size_t role = 0; role < highest.size(); ++role)
      highest[role] = std::max(highest[role], peak.bytes[role]);
  }
  table.add_rows(roles_by(highest), kEveryRow, [&](size_t role) {
    Row row{role_cell(role), {prediction.peak.bytes[role]}};
    for (const analysis::ScaledStep::Peak& peak : prediction.parts) row.push_back({peak.bytes[role]});
    return row;
  });
  return table;
}

Table predicted_tensors_table(const analysis::Prediction& prediction, const Extent& extent) {
  using analysis::BufferRow;
  Table table{"Tensors at the peak",
              "",
              {{"bytes", "bytes", Kind::bytes},
               {"count", "count", Kind::count},
               {"type", "dtype", Kind::name},
               {"", "shape", Kind::name, Column::json_only},
               {"role", "role", Kind::label},
               {"operation", "op", Kind::name},
               {"where", "site", Kind::frame}}};
  table.add_rows(
      prediction.tensors, extent.shown(kManyRows, prediction.tensors, &BufferRow::bytes),
      [](const BufferRow& row) {
        return Row{{row.bytes},      {row.count}, worded(known(row.dtype).value, analysis::type_text(row)),
                   known(row.shape), {row.name},  known(row.operation),
                   known(row.site)};
      });
  return table;
}

}  // namespace memtally::report
