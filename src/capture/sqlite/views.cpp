// The public schema. A view or a column that is here stays for good, with its meaning.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "capture/model/memory_model.hpp"
#include "capture/model/role_model.hpp"
#include "capture/sqlite/schema.hpp"

namespace memtally::capture {
namespace {

// The columns `stack_id` and `stack` for a row `t`. It climbs from chain to chain, so that it costs nothing
// for the rows that a query leaves out.
constexpr std::string_view kStackColumns = R"(t.stack AS stack_id, coalesce((
  WITH RECURSIVE up(node, first_node) AS (
    SELECT t.stack, (SELECT max(first_node) FROM raw_chain WHERE first_node <= t.stack)
    UNION ALL
    SELECT c.parent, (SELECT max(first_node) FROM raw_chain WHERE first_node <= c.parent)
    FROM up JOIN raw_chain c USING (first_node) WHERE c.parent < c.first_node)
  SELECT group_concat(name, ';') FROM (
    SELECT f.name FROM up CROSS JOIN raw_chain c USING (first_node) CROSS JOIN json_each(c.frames) e
    CROSS JOIN frames f ON f.frame = e.value
    WHERE first_node + e.key <= node ORDER BY first_node + e.key, f.inline_depth)), '[unknown]') AS stack)";

// For a row `t` that a named heap owns: the heap's name, and whether it is the device's with the same number.
constexpr std::string_view kHeapName =
    "(SELECT name FROM raw_heap h WHERE h.process = t.process AND h.position = t.owner)";
constexpr std::string_view kIsDevice =
    "t.owner < (SELECT count(*) FROM raw_device d WHERE d.process = t.process)";

constexpr std::string_view kViews = R"(
CREATE VIEW run AS SELECT
  (SELECT group_concat(text, ' ') FROM raw_run_argument) AS command, directory, host, rank, start_unix_ns,
  duration_ns, finished, sample_bytes, lost_events, nullif(peak_pss_bytes, 0) AS peak_pss_bytes,
  memory_limit_bytes, memtally_version,
  kernel_peak_rss_bytes, peak_pss_bound_bytes, nullif(stop_reason, '') AS stop_reason
  FROM raw_run;

CREATE VIEW cgroup AS SELECT time_ns, current_bytes, oom_kills FROM raw_cgroup;

CREATE VIEW cgroup_stat AS SELECT name, value FROM raw_cgroup_stat;

CREATE VIEW processes AS SELECT
  process, parent, pid, parent_pid,
  (SELECT group_concat(text, ' ') FROM raw_argument a WHERE a.process = t.process) AS command,
  executable, allocator, nullif(not_recorded, '') AS not_recorded, start_ns, end_ns,
  json_extract('["running","exited","signalled","replaced","vanished","left_running","detached"]',
    '$[' || ending || ']') AS ending,
  exit_status, oom_killed, lost_events, {heap_figures}, nullif(peak_rss_bytes, 0) AS peak_rss_bytes,
  peak_rss_is_final, iif(not_recorded = '', buffer_anomalies, NULL) AS buffer_anomalies,
  nullif(name, '') AS name, rank
  FROM raw_process t;

CREATE VIEW heap_gaps AS SELECT process, text AS reason FROM raw_heap_gap;

CREATE VIEW warnings AS
  SELECT NULL AS process, text FROM raw_run_warning UNION ALL SELECT process, text FROM raw_warning
  UNION ALL SELECT process, api || ' was not recorded: ' || reason FROM raw_device_gap;

CREATE VIEW frames AS SELECT
  f.id AS frame, coalesce(l.position, 0) AS inline_depth,
  json_extract('["native","python","marker"]',
    '$[' || kind || ']') AS kind,
  CASE WHEN kind = 1 THEN printf('%s (%s:%d)', n.text, s.text, line)
       WHEN n.text != '' THEN n.text
       WHEN m.path != '' THEN printf('%s+0x%x', substr(m.path, length(rtrim(m.path, replace(m.path, '/', ''))) + 1), address)
       ELSE printf('0x%x', address) END AS name,
  nullif(n.text, '') AS function, nullif(s.text, '') AS file, nullif(line, 0) AS line,
  nullif(m.path, '') AS module, nullif(m.build_id, '') AS build_id, address
  FROM raw_frame f LEFT JOIN raw_module m ON m.id = f.module LEFT JOIN raw_location l ON l.frame = f.id
  LEFT JOIN raw_name n ON n.id = l.function LEFT JOIN raw_name s ON s.id = l.file;

CREATE VIEW stacks AS SELECT
  t.process AS process, allocations, allocated_bytes, peak_bytes, coalesce(l.bytes, 0) AS leaked_bytes,
  coalesce(l.blocks, 0) AS leaked_blocks, temporary_blocks, {stack}
  FROM raw_stack_total t LEFT JOIN raw_live_stack l USING (key);

CREATE VIEW heaps AS
  SELECT process, 'host' AS heap, NULL AS parent, NULL AS device, {heap_columns} FROM raw_process
  WHERE not_recorded = ''
  UNION ALL SELECT process, name, nullif(parent, ''), nullif(device, ''), {heap_columns} FROM raw_heap;

CREATE VIEW heap_stacks AS
  SELECT process, 'host' AS heap, allocations, allocated_bytes, peak_bytes, leaked_bytes, leaked_blocks,
  temporary_blocks, stack_id, stack FROM stacks
  UNION ALL SELECT process, {heap}, allocations, allocated_bytes, peak_bytes, leaked_bytes, leaked_blocks,
  temporary_blocks, {stack} FROM raw_heap_stack t;

CREATE VIEW heap_timeline AS SELECT process, 'host' AS heap, time_ns, live_bytes FROM raw_timeline
  UNION ALL SELECT process, {heap}, time_ns, live_bytes FROM raw_heap_timeline t;

CREATE VIEW failures AS SELECT
  process, device, count, iif(bytes < 0, bytes + 18446744073709551616.0, bytes) AS bytes, time_ns,
  live_bytes, {stack}, heap, is_recovered
  FROM (SELECT *, NULL AS device, 'host' AS heap FROM raw_failure
    UNION ALL SELECT *, iif({is_device}, owner, NULL), {heap} FROM raw_heap_failure t) t;

CREATE VIEW roles AS
  SELECT process, nullif(device, '') AS device, 'highest' AS moment, {roles} FROM raw_roles
  UNION ALL SELECT process,
  (SELECT nullif(device, '') FROM raw_roles r WHERE r.process = t.process AND r.position = t.owner),
  json_extract('["{moment_names}"]',
    '$[' || kind || ']'), {roles} FROM raw_role_moment t;

CREATE VIEW model_modules AS SELECT process,
  (SELECT nullif(device, '') FROM raw_roles r WHERE r.process = t.process AND r.position = t.owner) AS device,
  model, name, type, {roles} FROM raw_role_module t;

CREATE VIEW gpu_memory AS SELECT
  process, device, time_ns, tensors, iif(detail > 1, rounding, NULL) AS rounding,
  iif(detail > 1, waiting, NULL) AS waiting, iif(detail > 0, cache, NULL) AS cache,
  iif(detail > 2, private_cache, NULL) AS private_cache,
  other_blocks, rest_bytes AS rest, is_rest_estimated, capacity_bytes FROM raw_gpu;

CREATE VIEW timeline AS SELECT
  process, time_ns, live_bytes, rss_bytes, vm_bytes, device_bytes FROM raw_timeline;

CREATE VIEW rss AS SELECT
  process, time_ns, time_ns IN (SELECT time_ns FROM raw_peak_picture p WHERE p.process = t.process) AS is_peak,
  {total} AS total, {parts}, swap_bytes
  FROM raw_picture t;

CREATE VIEW resident_files AS SELECT
  process, path, json_extract('["{part_names}"]',
    '$[' || part || ']') AS part, mapped_bytes, resident_bytes
  FROM raw_resident_file;

CREATE VIEW resident_stacks AS SELECT
  process, requested_bytes, resident_bytes, {stack} FROM raw_resident_stack t;

CREATE VIEW large_blocks AS SELECT process, bytes, allocated_ns, freed_ns, {stack} FROM raw_large_block t;

CREATE VIEW looks AS SELECT
  process, position AS look, time_ns, live_bytes, is_requested, pause_ns, nullif(partial_reason, '') AS partial_reason,
  unreached_bytes
  FROM raw_look;

CREATE VIEW holders AS WITH RECURSIVE paths(process, owner, position, path) AS (
    SELECT process, owner, position, iif(name = '', scope, name || ', ' || scope) FROM raw_holder WHERE parent IS NULL
    UNION ALL SELECT h.process, h.owner, h.position, path || ' > ' || iif(name = '', type, name || ': ' || type)
    FROM paths p JOIN raw_holder h
    ON h.process = p.process AND h.owner = p.owner AND h.parent = p.position AND h.position > p.position)
  SELECT process, owner AS look, position AS holder, parent,
  json_extract('["held","lost","cycle","refcount"]', '$[' || kind || ']') AS kind, path, nullif(name, '') AS name,
  nullif(type, '') AS type, objects, bytes, blocks, is_possible
  FROM raw_holder JOIN paths USING (process, owner, position);

CREATE VIEW holder_stacks AS SELECT process, owner AS look, holder, bytes, {stack} FROM raw_holder_site t;

CREATE VIEW buffers AS SELECT
  process, moment, bytes, count, nullif(name, '') AS name, nullif(dtype, '') AS dtype, shape,
  nullif(operation, '') AS operation, nullif(pool, '') AS pool, nullif(device, '') AS device, is_view, {stack}
  FROM (SELECT *, 'peak' AS moment FROM raw_peak_buffer UNION ALL SELECT *, 'end' FROM raw_end_buffer) t;

CREATE VIEW pools AS SELECT
  process, name, nullif(device, '') AS device, reserved_bytes, peak_used_bytes FROM raw_pool;

CREATE VIEW operations AS SELECT
  process, name, category, is_phase, calls, time_ns, self_time_ns, min_time_ns, max_time_ns, allocations,
  allocated_bytes
  FROM raw_operation;

CREATE VIEW steps AS SELECT process, number, time_ns FROM raw_step;

CREATE VIEW spans AS SELECT
  process, json_extract('["operation","phase","kernel","to_device","from_device","device_other"]',
    '$[' || kind || ']') AS kind,
  name, begin_ns, duration_ns, iif(kind > 1, device, NULL) AS device, track, bytes
  FROM (SELECT process, json_extract(value, '$[0]') AS kind,
    (SELECT text FROM raw_name n WHERE n.id = json_extract(value, '$[1]')) AS name,
    json_extract(value, '$[2]') AS begin_ns, json_extract(value, '$[3]') AS duration_ns,
    json_extract(value, '$[4]') AS device, json_extract(value, '$[5]') AS track,
    json_extract(value, '$[6]') AS bytes
    FROM raw_span_block b, json_each(b.spans));

CREATE VIEW counters AS SELECT
  process, position AS counter, category, name, description, units, core, is_delta, value FROM raw_counter;

CREATE VIEW counter_samples AS SELECT process, owner AS counter, time_ns, value FROM raw_counter_sample;

CREATE VIEW devices AS SELECT process, position AS device, name, api, nullif(uuid, '') AS uuid FROM raw_device;

CREATE VIEW device_counters AS SELECT process, owner AS device, name, value FROM raw_device_counter;

CREATE VIEW device_stacks AS SELECT
  process, owner AS device, sum(allocations) AS allocations, sum(allocated_bytes) AS allocated_bytes,
  sum(peak_bytes) AS peak_bytes, sum(leaked_bytes) AS leaked_bytes, sum(time_ns) AS time_ns,
  sum(transfers) AS transfers, sum(transferred_bytes) AS transferred_bytes, {stack}
  FROM (SELECT process, owner, stack, allocations, allocated_bytes, peak_bytes, leaked_bytes, 0 AS time_ns,
    0 AS transfers, 0 AS transferred_bytes FROM raw_heap_stack t WHERE {is_device}
    UNION ALL SELECT process, owner, stack, 0, 0, 0, 0, time_ns, transfers, transferred_bytes
    FROM raw_device_stack) t
  GROUP BY process, owner, t.stack;

CREATE VIEW device_operations AS SELECT
  process, owner AS device, name, launches, kernel_time_ns, transfers, transferred_bytes, transfer_time_ns,
  allocated_bytes
  FROM raw_device_operation;

CREATE VIEW kernels AS SELECT process, owner AS device, name, launches, time_ns FROM raw_kernel;
)";

}  // namespace

std::string view_definitions() {
  constexpr std::array kHeapColumns = {"allocations",  "allocated_bytes", "peak_bytes",      "peak_time_ns",
                                       "leaked_bytes", "leaked_blocks",   "temporary_blocks"};
  std::vector<std::string> heap_figures;
  heap_figures.reserve(kHeapColumns.size());
  for (const char* name : kHeapColumns)
    heap_figures.push_back(fmt::format("iif(not_recorded = '', {0}, NULL) AS {0}", name));
  return fmt::format(fmt::runtime(kViews), fmt::arg("stack", kStackColumns), fmt::arg("heap", kHeapName),
                     fmt::arg("roles", fmt::to_string(fmt::join(kRoleNames, ", "))),
                     fmt::arg("moment_names", fmt::to_string(fmt::join(kMomentNames, "\",\""))),
                     fmt::arg("is_device", kIsDevice),
                     fmt::arg("heap_columns", fmt::to_string(fmt::join(kHeapColumns, ", "))),
                     fmt::arg("heap_figures", fmt::to_string(fmt::join(heap_figures, ", "))),
                     fmt::arg("total", fmt::to_string(fmt::join(kRssPartNames, " + "))),
                     fmt::arg("parts", fmt::to_string(fmt::join(kRssPartNames, ", "))),
                     fmt::arg("part_names", fmt::to_string(fmt::join(kRssPartNames, "\",\""))));
}

}  // namespace memtally::capture
