// A made-up run that fills every table of a capture. The format-N.db files in tests/fixtures come from it.
#pragma once

#include <initializer_list>
#include <string>

#include "base/frame_tree.hpp"
#include "capture/model/model.hpp"

namespace memtally::sample {

constexpr uint64_t kMiB = 1 << 20;
constexpr uint64_t kSecond = 1'000'000'000;

/// Makes up frames and stacks, and hands them over as the first update of a capture.
class Builder {
 public:
  /// A frame with no locations has no name.
  base::FrameId native(const std::string& module, std::vector<capture::Location> locations) {
    const auto id = static_cast<capture::ModuleId>(update_.modules.size() + 1);
    update_.modules.push_back({id, {module, "0123abcd"}});
    return add({capture::FrameKind::native, id, 0x1f0, std::move(locations)});
  }
  base::FrameId python(const std::string& function, const std::string& file, uint32_t line) {
    return add({.kind = capture::FrameKind::python, .locations = {{function, file, line}}});
  }
  base::FrameId marker(const std::string& name) {
    return add({.kind = capture::FrameKind::marker, .locations = {{name}}});
  }

  /// Outermost first.
  base::StackId stack(std::initializer_list<base::FrameId> frames) {
    base::StackId stack{};
    for (const base::FrameId frame : frames) stack = tree_.child(stack, frame);
    return stack;
  }

  /// Numbers the processes, and gives each the totals of its stacks.
  capture::Update finish(std::vector<capture::Process> processes) const {
    capture::Update update = update_;
    update.run.finished = true;
    update.first_node = base::StackId{1};
    update.nodes.assign(tree_.nodes().begin() + 1, tree_.nodes().end());
    for (capture::Process& process : processes) {
      process.id = static_cast<capture::ProcessId>(update.processes.size());
      for (const capture::StackTotals& row : process.host.stacks) process.host.totals += row.totals;
      update.processes.push_back(process);
    }
    return update;
  }

 private:
  base::FrameId add(capture::Frame frame) {
    const auto id = static_cast<base::FrameId>(update_.frames.size());
    update_.frames.emplace_back(id, std::move(frame));
    return id;
  }

  capture::Update update_;
  base::FrameTree tree_;
};

/// Roles, modules and a GPU that has run out of memory.
inline void add_model(capture::Process& process, base::StackId stack, const std::string& name) {
  using Moment = capture::RoleMoment::Kind;
  using Action = capture::CacheEvent::Action;
  const auto text = [&](const char* usual) { return name.empty() ? usual : name; };
  capture::RoleBytes bytes;
  bytes.of(capture::TensorRole::parameters) = 4 * kMiB;
  bytes.of(capture::TensorRole::activations) = 12 * kMiB;
  process.roles = {{.device = "cuda:0",
                    .peak_bytes = bytes,
                    .moments = {{Moment::peak, bytes}, {Moment::forward, bytes}, {Moment::course, bytes}},
                    .modules = {{text("Model"), "", text("Model"), bytes},
                                {text("Model"), text("head"), text("Linear"), bytes}},
                    .step_number = 2,
                    .step_peak_bytes = 16 * kMiB,
                    .step = {{.bytes = 4 * kMiB, .role = capture::TensorRole::parameters, .module = 1},
                             {12 * kMiB,
                              1,
                              1,
                              capture::TensorRole::activations,
                              Moment::forward,
                              1,
                              text("aten::relu"),
                              text("f32"),
                              {{3, 1024, 1024}},
                              stack}}}};
  const capture::GpuParts parts{16 * kMiB, 512, 0, 4 * kMiB - 512, 0, 2 * kMiB};
  process.gpus = {
      {.device = "cuda:0",
       .detail = capture::CacheDetail::pools,
       .time_ns = 5 * kSecond,
       .parts = parts,
       .rest_bytes = 300 * kMiB,
       .capacity_bytes = 1024 * kMiB,
       .exhaustion = {{1, 6 * kSecond, 2048 * kMiB, stack, text("aten::relu"), parts, 702 * kMiB, kMiB, 0}},
       .live_at_exhaustion = {{stack, 16 * kMiB}},
       .events = {{Action::segment_alloc, 64 * kMiB, 20 * kMiB},
                  {Action::alloc, 64 * kMiB, 12 * kMiB, 12 * kMiB, 7, 0, 0, kSecond, stack,
                   text("f32[3,1024,1024]")}},
       .prior_events = 1}};
}

inline capture::Device device(base::StackId upload, base::StackId launch) {
  return {.name = "Example GPU",
          .api = "opencl",
          .counters = {{"alloc_count", 3},
                       {"peak_bytes", 32 * kMiB},
                       {"executed_op_count", 10},
                       {"to_device_count", 2000},
                       {"to_device_bytes", 2000 * 256},
                       {"to_device_time", 40'000'000}},
          .stacks = {{upload, 40'000'000, 2000, 2000 * 256}, {.stack = launch, .time_ns = 9'000'000}},
          .kernels = {{"gemm", 10, 9'000'000}},
          .operations = {{"aten::relu", 10, 9'000'000, 2000, 2000 * 256, 40'000'000, 48 * kMiB}}};
}

/// Every text that a program can choose is `name`, if that is given.
inline capture::Update update(const std::string& name = "") {
  const auto text = [&](const char* usual) { return name.empty() ? usual : name; };
  Builder b;
  const auto interpreter = b.native("/opt/env/bin/python3.12", {{"_PyEval_EvalFrameDefault"}});
  const auto main = b.python("main", "/srv/job/train.py", 37);
  const auto forward = b.python(text("forward"), text("/srv/job/train.py"), 19);
  const auto relu = b.python("relu", "/opt/env/lib/python3.12/site-packages/torch/nn/functional.py", 1704);
  const std::string torch = "/opt/env/lib/python3.12/site-packages/torch/lib/libc10.so";
  const auto alloc = b.native(torch, {{"c10::alloc_cpu(unsigned long)"}});
  const auto load =
      b.native("/srv/job/loader.so", {{text("Loader::read(int)"), text("/srv/job/loader.cpp"), 12},
                                      {"std::vector<int, std::allocator<int> >::resize(unsigned long)",
                                       "/usr/include/c++/12/bits/stl_vector.h", 1011}});
  const auto buffer = b.native("/lib/libc.so.6", {{"_IO_file_doallocate"}});
  const auto tensors = b.stack({interpreter, main, interpreter, forward, relu, alloc});
  const auto loading = b.stack({interpreter, main, load});
  const auto printing = b.stack({interpreter, main, buffer});
  const auto unnamed = b.stack({b.native("/lib/libz.so.1", {})});
  const auto operation = b.stack({interpreter, main, interpreter, forward, b.marker(text("aten::relu"))});
  const auto launch = b.stack({interpreter, main, b.marker(text("gemm"))});

  capture::Process trainer{.pid = 100,
                           .parent_pid = 99,
                           .command = {text("python"), text("train.py")},
                           .executable = "/opt/env/bin/python3.12",
                           .allocator = "glibc",
                           .start_ns = 1000,
                           .end_ns = 8 * kSecond,
                           .ending = capture::Ending::exited,
                           .exit_status = 0,
                           .warnings = {text("an adapter met an unknown version")}};
  trainer.host.peak_time_ns = 7 * kSecond;
  trainer.host.stacks = {{tensors, {60, 120 * kMiB, 48 * kMiB, 0, 5, 0}},
                         {loading, {200'000, 300 * kMiB, 100 * kMiB, 3000, 150'000, 3}},
                         {printing, {1, 4096, 4096, 4096, 0, 1}}};
  trainer.host.failures = {{loading, 2, ~uint64_t{0}, 5 * kSecond, 120 * kMiB}};
  trainer.peak_rss_bytes = 260 * kMiB;
  trainer.peak_rss_is_final = true;
  trainer.timeline = {{4 * kSecond, 120 * kMiB, 200 * kMiB, 900 * kMiB, 16 * kMiB},
                      {8 * kSecond, 148 * kMiB, 260 * kMiB, 950 * kMiB, 32 * kMiB}};
  const capture::RssSnapshot snapshot{
      7 * kSecond,
      {58 * kMiB, 70 * kMiB, 8 * kMiB, 90 * kMiB, 20 * kMiB, kMiB, 2 * kMiB, 4 * kMiB, 0, 3 * kMiB},
      5 * kMiB};
  trainer.peak_snapshot = {
      snapshot,
      false,
      {{text("/srv/job/weights.bin"), capture::RssPart::mapped_files, 128 * kMiB, 90 * kMiB},
       {torch, capture::RssPart::code, 40 * kMiB, 20 * kMiB}},
      {{tensors, 48 * kMiB, 48 * kMiB}, {loading, 100 * kMiB, 10 * kMiB}}};
  trainer.snapshots = {{kSecond, {kMiB}}, snapshot};
  trainer.host.time_history = {{4 * kSecond, 8 * kSecond}, {kMiB, 2 * kMiB}, {{loading, {kMiB, kMiB}}}};
  trainer.host.step_history.series = {{tensors}};
  trainer.step_count = 6;
  for (uint64_t step = 1; step <= trainer.step_count; ++step) {
    trainer.steps.push_back({step, step * kSecond});
    trainer.host.step_history.window_ends.push_back(step);
    trainer.host.step_history.total_bytes.push_back((100 + 8 * step) * kMiB);
    trainer.host.step_history.series[0].bytes.push_back(8 * step * kMiB);
  }
  trainer.operations = {
      {text("aten::relu"), "torch", false, 60, 900'000, 800'000, 10'000, 20'000, 60, 120 * kMiB},
      {"epoch", "", true, 1, 6 * kSecond, 100'000, 6 * kSecond, 6 * kSecond, 0, 0}};
  trainer.operation_time = {{operation, 800'000}};
  trainer.buffers = {
      .created = 61,
      .anomalies = 1,
      .at_peak =
          {{48 * kMiB, 24, name, text("f32"), {{4, 128, 1024}}, text("aten::relu"), "", "", false, tensors},
           {kMiB, 1, text("logits"), "f16", {}, "", text("arena"), "", true, loading}},
      .at_end = {{4, 1, "loss", "f32", std::vector<int64_t>(), "aten::mean", "", "", false, tensors}},
      .pools = {{text("arena"), "", 100 * kMiB, 10 * kMiB, loading}}};
  trainer.counters = {{text("data"),
                       text("batches"),
                       "Batches read",
                       text(""),
                       {},
                       true,
                       6,
                       {{kSecond, 1}, {6 * kSecond, 6}}},
                      {"cpu", "load", "", "%", 1, false, 0.5, {}}};
  trainer.devices = {device(loading, launch)};
  if (!name.empty()) trainer.devices[0].name = trainer.devices[0].kernels[0].name = name;
  capture::Heap& on_device = trainer.named_heaps.emplace_back(heap_for_last_device(trainer.devices));
  on_device.totals = {2, 48 * kMiB, 32 * kMiB, 16 * kMiB};
  on_device.stacks = {{loading, on_device.totals}};
  on_device.failures = {{loading, 1, 4096 * kMiB, 6 * kSecond, 32 * kMiB}};
  on_device.timeline = {{4 * kSecond, 16 * kMiB}, {8 * kSecond, 32 * kMiB}};
  const capture::HeapTotals pooled{5, 12 * kMiB, 10 * kMiB, 2 * kMiB, 1, 1};
  trainer.named_heaps.push_back({.name = text("arena"),
                                 .parent = "host",
                                 .totals = pooled,
                                 .peak_time_ns = 6 * kSecond,
                                 .stacks = {{loading, pooled}},
                                 .timeline = {{8 * kSecond, 10 * kMiB}},
                                 .time_history = trainer.host.time_history,
                                 .step_history = {{1, 2}, {kMiB, kMiB}, {{loading, {kMiB, kMiB}}}}});
  trainer.looks = {.kept = {{.time_ns = 7 * kSecond,
                             .live_bytes = 148 * kMiB,
                             .pause_ns = 90'000'000,
                             .holders = {{.scope = text("a local of main() in train.py"),
                                          .name = text("history"),
                                          .is_users = true},
                                         {.parent = 0,
                                          .type = text("list"),
                                          .is_users = true,
                                          .objects = 1,
                                          .bytes = 120,
                                          .blocks = 2},
                                         {.parent = 1,
                                          .type = "buffer",
                                          .is_users = true,
                                          .objects = 24,
                                          .bytes = 48 * kMiB,
                                          .blocks = 24},
                                         {.kind = capture::HolderKind::lost,
                                          .scope = "nothing points to it",
                                          .bytes = 3000,
                                          .blocks = 3}},
                             .sites = {{2, tensors, 48 * kMiB}, {3, loading, 3000}}}},
                   .pauses = 4,
                   .pause_ns = 200'000'000};
  add_model(trainer, tensors, name);
  trainer.device_gaps = {{"cuda", text("no driver")}};
  trainer.trace = {{{capture::Span::Kind::operation, text("aten::relu"), kSecond, 20'000, 0, 100, 0},
                    {capture::Span::Kind::to_device, "write", 2 * kSecond, 20'000, 0, 1, 256}},
                   7,
                   {{loading, 100 * kMiB, kSecond, 8 * kSecond}, {tensors, 2 * kMiB, kSecond, {}}},
                   3};

  const capture::Process worker{.parent = capture::ProcessId{0},
                                .pid = 101,
                                .parent_pid = 100,
                                .command = trainer.command,
                                .forked = true,
                                .start_ns = kSecond,
                                .end_ns = 2 * kSecond,
                                .ending = capture::Ending::signalled,
                                .exit_status = 143,
                                .signal = 15,
                                .host = {.stacks = {{unnamed, {2, 600, 500, 500, 0, 1}}}},
                                .heap_gaps = {text("it loaded a library with dlmopen")},
                                .peak_rss_bytes = 30 * kMiB};

  capture::Update all = b.finish({trainer, worker});
  all.run = {
      .memtally_version = "0.1.0",
      .command = trainer.command,
      .directory = "/srv/job",
      .host = text("node1.example"),
      .rank = 0,
      .start_unix_ns = 1'700'000'000 * kSecond,
      .duration_ns = 8 * kSecond,
      .finished = true,
      .warnings = {text("a warning of the run")},
      .peak_pss_bytes = 270 * kMiB,
      .peak_pss_time_ns = 7 * kSecond,
      .memory_limit_bytes = 2048 * kMiB,
      .snapshot_time_ns = 3'000'000,
      .kernel_peak_rss_bytes = 260 * kMiB,
      .peak_pss_bound_bytes = 280 * kMiB,
      .cgroup = {
          {8 * kSecond,
           400 * kMiB,
           0,
           {{"anon", 170 * kMiB}, {"file", 220 * kMiB}, {"shmem", 20 * kMiB}, {"kernel", 10 * kMiB}}}}};
  return all;
}

}  // namespace memtally::sample
