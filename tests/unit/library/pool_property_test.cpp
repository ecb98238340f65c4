// Under any sequence of operations and failures, no data is lost and the statistics add up.
#include <rapidcheck.h>

#include <array>

#include "library/pool/transfer.hpp"
#include "pool_fixture.hpp"

namespace memtally {
namespace {

/// What to do, and numbers that choose its arguments. Any list of moves is valid, so it shrinks freely.
using Move = std::array<uint8_t, 4>;

std::vector<double> numbers_of(const Matrix& matrix) {
  return std::visit([](const auto& values) { return std::vector<double>(values.begin(), values.end()); },
                    matrix.to_dense().values);
}

/// Plays moves on a pool, and keeps beside it what each buffer must hold. Values are small integers, which no
/// precision rounds.
class Game {
 public:
  Game(uint64_t capacity_bytes, const BufferPoolOptions& options)
      : device_(capacity_bytes), pool_(device_, options) {}

  void play(const Move& move) {
    // One move in eight meets a refusing allocator, and one in eight a failing driver.
    device_.fail_allocations(move[3] % 8 == 0 ? 1 + move[3] / 8 % 8 : 0);
    device_.calls_until_failure = move[3] % 8 == 1 ? 1 + move[3] / 8 % 6 : 0;
    try {
      apply(move[0] % 16, move[1], move[2]);
    } catch (const Error& error) {
      RC_ASSERT(error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::device_failure);
    }
    device_.calls_until_failure = 0;
    check_stats();
  }

  DeviceCounters finish() {
    for (Entry& entry : entries_) {
      while (!entry.locks.empty()) release(entry);
      check_contents(entry, *pool_.read(entry.buffer));
      pool_.destroy(entry.buffer);
    }
    for (const ScratchBlock& block : scratch_) pool_.free_scratch(block);
    pool_.clear_cache();
    RC_ASSERT(device_.block_count() == 0U && pool_.state().shadow_bytes == 0U);
    return device_.statistics().counters();
  }

 private:
  struct Entry {
    PoolBuffer buffer;
    std::vector<double> numbers;
    std::vector<DeviceMatrix> locks;
    bool is_writing = false;
  };

  static void check_contents(const Entry& entry, const Matrix& found) {
    RC_ASSERT(numbers_of(found) == entry.numbers);
  }

  void apply(int action, uint8_t a, uint8_t b) {
    if (action == 0 || entries_.size() < 4) return create(a, b);
    if (action == 1) return scratch_.push_back(pool_.allocate_scratch(a % 16 * 4, b % 2));
    if (action == 2 && !scratch_.empty()) {
      pool_.free_scratch(scratch_.back());
      return scratch_.pop_back();
    }
    Entry& entry = entries_[a % entries_.size()];
    if (!entry.locks.empty() && (entry.is_writing || action != 3)) return release(entry);
    if (action == 4) return check_contents(entry, *pool_.read(entry.buffer));
    if (action == 5) return pool_.to_dense(entry.buffer);
    if (action == 6) return pool_.to_sparse(entry.buffer);
    if (action == 7) {
      pool_.destroy(entry.buffer);
      entries_.erase(entries_.begin() + a % entries_.size());
      return;
    }
    acquire(entry, static_cast<Access>(action % 3), b);
    if (b % 4) release(entry);
  }

  void create(uint8_t a, uint8_t b) {
    const uint32_t rows = a % 5, columns = a / 5 % 7;
    Matrix matrix{rows, columns, std::vector<float>(size_t{rows} * columns)};
    if (b % 2) matrix.values = std::vector<double>(size_t{rows} * columns);
    const int form = b / 2 % 4;  // Zeros, dense, CSR, or its transpose: the same arrays read as CSC.
    if (form > 0) scribble(matrix, b);
    if (form > 1) matrix = matrix.to_csr();
    if (form > 2)
      matrix = {columns, rows, matrix.values, Matrix::Layout::csc, matrix.column_index, matrix.row_index};
    entries_.push_back(
        {form ? pool_.create("given", matrix) : pool_.create("zeros", rows, columns, matrix.precision()),
         numbers_of(matrix)});
  }

  static void scribble(Matrix& matrix, unsigned seed) {
    const auto fill = [&seed](auto& values) {
      for (auto& value : values) {
        seed = seed * 5 + 3;
        value = seed % 7 < 4 ? seed % 100 : 0;
      }
    };
    std::visit(fill, matrix.values);
  }

  void acquire(Entry& entry, Access access, uint8_t seed) {
    const DeviceMatrix blocks = entry.locks.emplace_back(pool_.acquire(entry.buffer, access));
    device_.calls_until_failure = 0;
    Matrix contents = pool::download_matrix(device_, blocks);
    if (access != Access::write) check_contents(entry, contents);
    if (access == Access::read) return;
    scribble(contents, seed);
    pool::upload_matrix(device_, contents, blocks);
    entry.numbers = numbers_of(contents);
    entry.is_writing = true;
  }

  void release(Entry& entry) {
    device_.calls_until_failure = 0;
    check_contents(entry, pool::download_matrix(device_, entry.locks.back()));
    pool_.release(entry.buffer);
    entry.locks.pop_back();
    entry.is_writing = false;
  }

  void check_stats() {
    const DeviceCounters c = device_.statistics().counters();
    const BufferPoolState state = pool_.state();
    RC_ASSERT(c.alloc_count == c.alloc_success_count + c.alloc_failed_count);
    RC_ASSERT(c.alloc_time == c.alloc_success_time + c.alloc_failed_time);
    RC_ASSERT(c.alloc_success_count - c.free_count == state.total.blocks);
    RC_ASSERT(device_.block_count() == state.total.blocks);
    RC_ASSERT(c.alloc_bytes - c.free_bytes == state.total.bytes);
    RC_ASSERT(state.total.bytes + state.device_free_bytes == state.device_total_bytes);
    const std::pair<uint64_t, uint64_t> parts_and_wholes[] = {
        {state.shadow_bytes, state.shadow_budget_bytes},
        {c.shadow_to_device_count + c.double_to_float_count, c.to_device_count},
        {c.shadow_to_device_time + c.double_to_float_time, c.to_device_time},
        {c.shadow_to_host_count, c.from_device_count},
        {c.shadow_to_host_time, c.from_device_time},
        {c.float_to_double_count, c.from_device_count + c.evict_count},
        {c.device_to_shadow_count, c.evict_count},
        {c.device_to_shadow_time, c.evict_copy_time},
        {c.evict_copy_time, c.evict_time},
        {c.evict_by_size_count, c.evict_count},
        {c.evict_by_size_time, c.evict_time},
        {c.evict_bytes, c.free_bytes}};
    for (const auto& each : parts_and_wholes) RC_ASSERT(each.first <= each.second);
    for (const Entry& entry : entries_) {
      const BufferStatus status = pool_.status(entry.buffer);
      RC_ASSERT(status.read_locks + status.write_lock == entry.locks.size());
      RC_ASSERT(entry.locks.empty() || status.on_device);
      RC_ASSERT((status.dirty ? status.on_device != status.shadowed : !status.shadowed));
    }
  }

  WatchedDevice device_;
  BufferPool pool_;
  std::vector<Entry> entries_;
  std::vector<ScratchBlock> scratch_;
};

TEST(PoolProperty, NoDataIsLostAndTheTrackerBalance) {
  DeviceFigures all_games;
  EXPECT_TRUE(rc::check([&all_games] {
    const auto byte = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint8_t>());
    const auto pick = [&byte](int choices) { return *byte % choices; };
    uint64_t now = 0;
    const BufferPoolOptions options{.policy = static_cast<EvictionPolicy>(pick(4)),
                                    .utilisation = 1 - 0.1 * pick(4),
                                    .eager_free = pick(4) == 0,
                                    .narrow = pick(2) == 0,
                                    .shadow_bytes = 40U * pick(4),
                                    .clock = Clock([&now] { return ++now; }),
                                    .warn = [](std::string_view) {}};
    Game game(60 + 2 * pick(256), options);
    const auto moves =
        *rc::gen::scale(3, rc::gen::container<std::vector<Move>>(rc::gen::container<Move>(byte)));
    for (const Move& move : moves) game.play(move);
    all_games += DeviceFigures{game.finish()};
  }));

  // The games are worth something only if they reach every path. A few counters are not the pool's to move.
  for (const auto& [name, value] : all_games.counters.named()) {
    const bool is_others = name.ends_with("init_time") || name.starts_with("executed_") ||
                           name.starts_with("device_copy_") || name.starts_with("map_");
    EXPECT_EQ(value == 0, is_others) << name;
  }
}

}  // namespace
}  // namespace memtally
