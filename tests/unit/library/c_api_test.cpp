#include <thread>

#include "memtally/counter_registry.hpp"
#include "memtally/instrument.hpp"
#include "memtally/memtally.h"
#include "support.hpp"

namespace {

TEST(CApi, ScopesEndInAnyOrderAndOnAnyThread) {
  auto& profile = memtally::default_profile();
  profile.set_mode(memtally::OperationProfile::Mode::all);
  memtally_scope phase, first, second, never_begun = {};
  memtally_phase_begin(&phase, "load");
  memtally_operation_begin(&first, "read", "io");
  memtally_operation_begin(&second, "parse", nullptr);
  memtally_scope_end(&first);
  std::thread(memtally_scope_end, &second).join();
  for (memtally_scope* scope : {&phase, &first, &never_begun, static_cast<memtally_scope*>(nullptr)})
    memtally_scope_end(scope);
  EXPECT_EQ(profile.figures().total_calls, 2);
  EXPECT_EQ(profile.figures().phases.at(0).name, "load");
  EXPECT_EQ(profile.method_tree().unique_branches(), 2);
  EXPECT_FALSE(memtally_is_recorded());
  profile.set_mode(memtally::OperationProfile::Mode::off);
  profile.reset();
}

TEST(CApi, BuffersReachTheDefaultLog) {
  auto& log = memtally::default_buffer_log();
  log.enable();
  const int64_t shape[] = {2, 3};
  const uint64_t pool = memtally_pool_create("arena", 100, "gpu0");
  const memtally_buffer_info info = {
      .name = "w", .data_type = "f32", .length = 6, .bytes = 24, .shape = shape, .rank = 2, .pool = pool};
  const uint64_t buffer = memtally_buffer_create(&info);
  memtally_buffer_add_reference(buffer, 5);
  EXPECT_EQ(log.references(buffer), std::vector<uint64_t>{5});
  memtally_buffer_remove_reference(buffer, 5);
  EXPECT_EQ(memtally::BufferInfo(log.alive().entries.at(0)),
            (memtally::BufferInfo{buffer, "w", "f32", 6, 24, {2, 3}, pool, "gpu0"}));
  memtally_buffer_destroy(buffer);
  memtally_buffer_destroy(memtally_buffer_create(nullptr));
  memtally_pool_destroy(pool);
  EXPECT_EQ(log.alive().count + log.pools().size() + log.anomaly_count(), 0);
  log.enable(false);
}

TEST(CApi, ADeviceEventIsRefusedWithItsRule) {
  memtally_device_event event = {
      .kind = MEMTALLY_EVENT_EVICTION, .time_ns = 5, .by_size = 1, .copy_time_ns = 5};
  EXPECT_STREQ(memtally_device_record(nullptr, nullptr, &event), nullptr);
  event.kind = MEMTALLY_EVENT_UPLOAD;
  EXPECT_NE(std::string_view(memtally_device_record("gpu0", "cuda", &event)).find("eviction"),
            std::string_view::npos);
  event = {.kind = static_cast<memtally_event_kind>(MEMTALLY_EVENT_SPARSE_FORMAT + 1)};
  EXPECT_STREQ(memtally_device_record("gpu0", "cuda", &event), "the kind must be one of memtally_event_kind");
  EXPECT_STREQ(memtally_device_record("gpu0", "cuda", nullptr), "the event must not be null");
}

TEST(CApi, ACounterIsRegisteredOnceOrRefusedWithItsRule) {
  memtally_counter_info info = {.category = "c_api", .name = "tokens"};
  memtally_counter* tokens = memtally_counter_register(&info);
  EXPECT_EQ(memtally_counter_register(&info), tokens);
  EXPECT_STREQ(memtally_counter_error(), "");
  memtally_counter_set(tokens, 5);
  memtally_counter_add(tokens, -2);
  EXPECT_EQ(memtally_counter_read(tokens), 3);

  info.is_absolute = 1;
  EXPECT_FALSE(memtally_counter_register(&info));
  EXPECT_TRUE(std::string_view(memtally_counter_error()).starts_with("duplicate_name"));
  info = {.category = "other", .name = "speed", .units = "MB/s"};
  memtally_counter_add(memtally_counter_register(&info), 1);
  EXPECT_TRUE(std::string_view(memtally_counter_error()).starts_with("invalid_units"));
  EXPECT_FALSE(memtally::default_counters().find_category("other"));
  EXPECT_FALSE(memtally_counter_register(nullptr));
}

}  // namespace
