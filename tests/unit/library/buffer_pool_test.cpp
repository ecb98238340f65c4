#include <array>
#include <cmath>
#include <thread>

#include "pool_fixture.hpp"

namespace memtally {
namespace {

using Pool = PoolTest;
using Usage = BufferPoolState::Usage;

TEST_F(Pool, AllowsManyReadersOrOneWriter) {
  start(100);
  const PoolBuffer buffer = resident(8);
  EXPECT_OUTCOME(pool->release(buffer), "not_locked");
  pool->acquire(buffer, Access::read);
  pool->acquire(buffer, Access::read);
  pool->release(buffer);
  EXPECT_OUTCOME(pool->acquire(buffer, Access::write), "lock_conflict");
  EXPECT_OUTCOME(pool->destroy(buffer), "lock_conflict");
  EXPECT_OUTCOME(pool->to_sparse(buffer), "lock_conflict");
  EXPECT_OUTCOME(pool->read(buffer), "accepted");
  evict_all();
  EXPECT_TRUE(pool->status(buffer).on_device);
  EXPECT_FALSE(pool->status(buffer).dirty);
  pool->release(buffer);

  const BufferLock writer(*pool, buffer, Access::update);
  EXPECT_OUTCOME(pool->acquire(buffer, Access::read), "lock_conflict");
  EXPECT_OUTCOME(pool->acquire(buffer, Access::update), "lock_conflict");
  EXPECT_OUTCOME(pool->read(buffer), "lock_conflict");
}

TEST_F(Pool, RefusesWhatItDoesNotOwnOrHasFreed) {
  start(100);
  BufferPool other(*device);
  const ScratchBlock block = pool->allocate_scratch(8);
  other.allocate_scratch(8);
  EXPECT_OUTCOME(other.free_scratch(block), "unknown_block");
  pool->free_scratch(block);
  EXPECT_EQ(pool->allocate_scratch(8).block, block.block);
  EXPECT_OUTCOME(pool->free_scratch(block), "double_free");
  EXPECT_EQ(pool->state().scratch.blocks, 1);

  const PoolBuffer buffer = resident(8);
  other.create("same id", 1, 1, Precision::f32);
  EXPECT_OUTCOME(other.destroy(buffer), "unknown_buffer");
  EXPECT_OUTCOME(pool->read({}), "unknown_buffer");
  pool->destroy(buffer);
  EXPECT_OUTCOME(pool->destroy(buffer), "double_free");
  EXPECT_OUTCOME(pool->read(buffer), "unknown_buffer");
}

TEST_F(Pool, RefusesBadOptionsAndMatrices) {
  for (const double utilisation : {0.0, 1.5, std::nan("")})
    EXPECT_OUTCOME(start(1, {.utilisation = utilisation}), "invalid_argument");
  start(100);
  const std::function<void(Matrix&)> faults[] = {[](Matrix& m) { m.layout = Matrix::Layout::dense; },
                                                 [](Matrix& m) { m.layout = Matrix::Layout::coo; },
                                                 [](Matrix& m) { m.layout = Matrix::Layout{9}; },
                                                 [](Matrix& m) { m.row_index[1] = 2; },
                                                 [](Matrix& m) { m.row_index.back() = 2; },
                                                 [](Matrix& m) { m.row_index.clear(); },
                                                 [](Matrix& m) { m.column_index[0] = 3; },
                                                 [](Matrix& m) { m.column_index.pop_back(); }};
  for (const auto& fault : faults) {
    Matrix matrix = small_csr();
    fault(matrix);
    EXPECT_OUTCOME(pool->create("bad", matrix), "invalid_argument");
  }
  EXPECT_OUTCOME(pool->create("huge", UINT32_MAX, UINT32_MAX, Precision::f64), "invalid_argument");
}

TEST_F(Pool, UploadsOnceAndOnlyWhatIsNeeded) {
  start(100);
  const PoolBuffer buffer = pool->create("a", row_of({1, 2}));
  EXPECT_EQ(device->calls(), "");
  use(buffer), use(buffer);
  EXPECT_EQ(counters().to_device_count, 1);

  const PoolBuffer overwritten = pool->create("b", row_of({1, 2}));
  pool->acquire(overwritten, Access::write);
  EXPECT_TRUE(pool->status(overwritten).dirty);
  use(pool->create("zeros", 1, 2, Precision::f32));
  EXPECT_EQ(counters().to_device_count, 1);
  EXPECT_EQ(counters().zero_fill_count, 1);

  use(pool->create("three blocks, one upload", small_csr()));
  EXPECT_EQ(counters().to_device_count, 2);
  EXPECT_EQ(counters().to_device_bytes, 8 + 40);
}

TEST_F(Pool, AHostReadDownloadsOnlyWhatIsDirtyAndLeavesItOnTheDevice) {
  start(100);
  const PoolBuffer buffer = written({3, 4});
  EXPECT_EQ(*pool->read(buffer), row_of({3, 4}));
  EXPECT_EQ(*pool->read(buffer), row_of({3, 4}));
  EXPECT_EQ(counters().from_device_count, 1);
  EXPECT_TRUE(pool->status(buffer).on_device);
  EXPECT_FALSE(pool->status(buffer).dirty);
}

TEST_F(Pool, FreesLazilyUnlessEager) {
  for (const bool eager : {false, true}) {
    start(100, {.eager_free = eager});
    pool->destroy(resident(8));
    EXPECT_EQ(device->calls(), eager ? "+8 -8" : "+8");
    EXPECT_EQ(counters().free_count, eager);
    pool->clear_cache();
    EXPECT_EQ(device->block_count(), 0);
  }
}

TEST_F(Pool, EvictionWritesBackOnlyWhatIsDirtyAndIsNoDownload) {
  start(100);
  resident(12);
  evict_all();
  EXPECT_EQ(counters().evict_copy_time, 0);
  const PoolBuffer dirty = written({3, 4});
  device->calls();
  evict_all();
  EXPECT_EQ(device->calls(), "-8 !101");
  EXPECT_GT(counters().evict_copy_time, 0);
  EXPECT_EQ(*pool->read(dirty), row_of({3, 4}));
  EXPECT_EQ(counters().evict_count, 2);
  EXPECT_EQ(counters().from_device_count, 0);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Pool, TheShadowStoreHoldsDirtyDenseFloatsUntilTheirNextUse) {
  start(200, {.narrow = true, .shadow_bytes = 24});
  const PoolBuffer to_host = written({1, 2}, Precision::f64), to_device = written({3, 4}),
                   freed = written({5, 6});
  const PoolBuffer too_many = written({7}), another = written({8});
  evict_all();
  EXPECT_TRUE(pool->status(to_host).shadowed && pool->status(to_host).dirty);
  EXPECT_FALSE(pool->status(too_many).shadowed || pool->status(another).dirty);
  EXPECT_EQ(warnings.size(), 1);
  EXPECT_EQ(counters().device_to_shadow_count, 3);
  EXPECT_EQ(counters().float_to_double_count, 0);
  evict_all();
  EXPECT_EQ(counters().evict_count, 5);
  EXPECT_EQ(pool->state().shadow_bytes, 24);

  EXPECT_EQ(*pool->read(to_host), (Matrix{1, 2, std::vector<double>{1, 2}}));
  use(to_device);
  EXPECT_TRUE(pool->status(to_device).dirty);
  pool->destroy(freed);
  EXPECT_EQ(pool->state().shadow_bytes, 0);
  const DeviceCounters c = counters();
  EXPECT_EQ(std::tuple(c.shadow_to_host_count, c.from_device_count, c.float_to_double_count),
            std::tuple(1, 1, 1));
  EXPECT_EQ(std::tuple(c.shadow_to_device_count, c.to_device_count, c.double_to_float_count),
            std::tuple(1, 1, 0));
  EXPECT_EQ(*pool->read(to_device), row_of({3, 4}));
}

TEST_F(Pool, TheShadowStoreTakesNothingElse) {
  start(200, {.shadow_bytes = 1000});
  resident(8);
  const PoolBuffer sparse = pool->create("sparse", small_csr());
  use(sparse, Access::update);
  use(pool->create("wide", 1, 2, Precision::f64), Access::update);
  evict_all();
  EXPECT_EQ(pool->state().shadow_objects, 0);
  EXPECT_EQ(*pool->read(sparse), small_csr());
  EXPECT_TRUE(warnings.empty());
}

TEST_F(Pool, NarrowsOnUploadAndWidensForAReadOrAnEviction) {
  start(100, {.narrow = true});
  const Matrix exact{1, 2, std::vector<double>{0.1, 2}};
  const PoolBuffer buffer = pool->create("narrowed", exact);
  EXPECT_EQ(BufferLock(*pool, buffer, Access::read)->precision, Precision::f32);
  EXPECT_EQ(device->calls(), "+8");
  evict_all();
  EXPECT_EQ(*pool->read(buffer), exact);

  use(buffer, Access::update);
  evict_all();
  use(buffer, Access::update);
  EXPECT_EQ(*pool->read(buffer), (Matrix{1, 2, std::vector<double>{0.1F, 2}}));
  EXPECT_EQ(counters().double_to_float_count, 3);
  EXPECT_EQ(counters().float_to_double_count, 2);
}

TEST_F(Pool, RewritesOtherSparseLayoutsAsCsr) {
  const Matrix coo{3, 3, std::vector<float>{3, 2, 4}, Matrix::Layout::coo, {2, 0, 2}, {0, 1, 2}};
  const Matrix csc{3, 3, std::vector<float>{3, 2, 4}, Matrix::Layout::csc, {2, 0, 2}, {0, 1, 2, 3}};
  start(200);
  for (const Matrix& matrix : {coo, csc, small_csr()}) {
    const PoolBuffer buffer = pool->create("sparse", matrix);
    use(buffer, Access::update);
    EXPECT_EQ(*pool->read(buffer), small_csr());
  }
  EXPECT_EQ(counters().sparse_format_count, 2);
}

TEST_F(Pool, AConversionOutlivesEviction) {
  start(200);
  const PoolBuffer buffer = pool->create("sparse", small_csr());
  pool->to_dense(buffer);
  pool->to_dense(buffer);
  evict_all();
  EXPECT_FALSE(BufferLock(*pool, buffer, Access::read)->is_sparse);
  EXPECT_EQ(*pool->read(buffer), (Matrix{3, 3, std::vector<float>{0, 2, 0, 0, 0, 0, 3, 0, 4}}));
  pool->to_sparse(buffer);
  EXPECT_EQ(*pool->read(buffer), small_csr());
  EXPECT_EQ(counters().sparse_to_dense_count, 1);
  EXPECT_EQ(counters().dense_to_sparse_count, 1);
}

TEST_F(Pool, TheStateCountsEveryBlock) {
  start(1000);
  pool->acquire(pool->create("sparse", small_csr()), Access::read);
  written({1}), resident(20), resident(24);
  pool->allocate_scratch(100);
  park({8, 8, 8});
  const BufferPoolState state = pool->state();
  EXPECT_EQ(state.locked, (Usage{1, 3, 40}));
  EXPECT_EQ(state.dirty, (Usage{1, 1, 4}));
  EXPECT_EQ(state.clean, (Usage{2, 2, 44}));
  EXPECT_EQ(state.cached, (Usage{3, 3, 24}));
  EXPECT_EQ(state.scratch, (Usage{1, 1, 100}));
  EXPECT_EQ(state.total, (Usage{8, 10, 212}));
  EXPECT_EQ(state.device_free_bytes, 788);
  pool.reset();
  EXPECT_EQ(device->block_count(), 0);
}

TEST_F(Pool, FilesItsWorkUnderTheOperationThatAsked) {
  start(10, {.utilisation = 1});
  written({1, 2});
  const PoolBuffer buffer = pool->create("a", row_of({1, 2}));
  use(buffer, Access::read, "matmul");
  pool->destroy(buffer);
  pool->allocate_scratch(8, true, "sum");
  const DeviceFigures figures = device->statistics().figures();
  EXPECT_EQ(figures.phase_text("matmul"),
            "evict[0.000s,1], allocate[0.000s,1], free[0.000s,1], upload[0.000s,1]");
  EXPECT_EQ(figures.phase_text("sum"), "reuse[0.000s,1], zero[0.000s,1]");
}

TEST(PoolThreads, EachKeepsItsDataWhileTheOthersEvictIt) {
  SimulatedDevice device(5 * sizeof(float));
  BufferPool pool(device, {.utilisation = 1, .shadow_bytes = 8, .warn = [](std::string_view) {}});
  const auto count_up = [&] {
    std::array<PoolBuffer, 6> buffers;
    for (PoolBuffer& buffer : buffers) buffer = pool.create("count", 1, 1, Precision::f32);
    for (int i = 0; i < 300; ++i) {
      const BufferLock lock(pool, buffers[i % 6], Access::update);
      float count[1];
      device.download(lock->values, std::as_writable_bytes(std::span(count)));
      ++count[0];
      device.upload(lock->values, std::as_bytes(std::span(count)));
    }
    for (const PoolBuffer buffer : buffers) EXPECT_EQ(*pool.read(buffer), row_of({50}));
  };
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) thread = std::jthread(count_up);
  threads.clear();
  EXPECT_GT(device.statistics().counters().evict_count, 0);
}

}  // namespace
}  // namespace memtally
