// The C API's scopes, pools and buffers. While the default objects are off, only the first call allocates.
#include <new>

#include "library/buffers/log_state.hpp"
#include "library/operations/profile_state.hpp"
#include "library/recorder.hpp"
#include "memtally/instrument.hpp"
#include "memtally/memtally.h"

namespace {

using memtally::library::LogState;
using memtally::library::Origin;
using memtally::library::ProfileState;
using memtally::unwind::caller;

static_assert(sizeof(memtally::detail::Scope) <= sizeof(memtally_scope));

std::string_view or_unknown(const char* text) { return text ? text : ""; }

LogState& c_log() { return LogState::of(memtally::default_buffer_log()); }

void begin_c_scope(memtally_scope* storage, const char* name, const char* category, bool is_phase,
                   const void* innermost) {
  if (!storage) return;
  auto& scope = *new (storage) memtally::detail::Scope;
  memtally::OperationProfile* const profile = memtally::detail::made_default_profile;
  if (scope.prepare(profile, or_unknown(name), or_unknown(category), is_phase))
    ProfileState::open(scope, profile, innermost);
}

}  // namespace

int memtally_is_recorded() { return memtally::library::has_probe(); }

[[gnu::noinline]] void memtally_operation_begin(memtally_scope* scope, const char* name,
                                                const char* category) {
  begin_c_scope(scope, name, category, /*is_phase=*/false, __builtin_return_address(0));
}

[[gnu::noinline]] void memtally_phase_begin(memtally_scope* scope, const char* name) {
  begin_c_scope(scope, name, nullptr, /*is_phase=*/true, __builtin_return_address(0));
}

void memtally_scope_end(memtally_scope* scope) {
  if (scope) reinterpret_cast<memtally::detail::Scope*>(scope)->end();
}

void memtally_step() { memtally::mark_step(); }

[[gnu::noinline]] uint64_t memtally_pool_create(const char* name, uint64_t bytes, const char* device) {
  return c_log().create_pool(or_unknown(name), bytes, or_unknown(device), Origin(caller()));
}

[[gnu::noinline]] void memtally_pool_destroy(uint64_t pool) {
  if (pool) c_log().destroy_pool(pool, Origin(caller()));
}

[[gnu::noinline]] uint64_t memtally_buffer_create(const memtally_buffer_info* info) {
  if (!info) return 0;
  const Origin origin(caller());
  const memtally::wire::BufferCreated buffer{.bytes = info->bytes,
                                             .pool = info->pool,
                                             .name = or_unknown(info->name),
                                             .dtype = or_unknown(info->data_type),
                                             .shape = {info->shape, info->shape ? info->rank : 0},
                                             .device = or_unknown(info->device),
                                             .view_of = info->view_of};
  const uint64_t id = c_log().announce(buffer, info->length, origin);
  c_log().write(
      origin, [&](memtally::library::BufferHistory& history, const memtally::library::EventContext& context) {
        history.create({.id = id,
                        .name = std::string(buffer.name),
                        .data_type = std::string(buffer.dtype),
                        .length = info->length,
                        .bytes = buffer.bytes,
                        .shape = {buffer.shape.begin(), buffer.shape.end()},
                        .pool = buffer.pool,
                        .device = std::string(buffer.device),
                        .view_of = buffer.view_of},
                       context);
      });
  return id;
}

[[gnu::noinline]] void memtally_buffer_destroy(uint64_t buffer) {
  if (buffer) c_log().destroy(buffer, Origin(caller()));
}

[[gnu::noinline]] void memtally_buffer_add_reference(uint64_t buffer, uint64_t holder) {
  if (buffer) c_log().set_reference(buffer, holder, true, Origin(caller()));
}

[[gnu::noinline]] void memtally_buffer_remove_reference(uint64_t buffer, uint64_t holder) {
  if (buffer) c_log().set_reference(buffer, holder, false, Origin(caller()));
}
