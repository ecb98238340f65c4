#include "unwind/walker.hpp"

#include <alloca.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "../../unwinding/libgcc_walk.hpp"
#include "unwind/code.hpp"
#include "unwind/shortcuts.hpp"

// The signals here are raised by the test itself, at points where allocating is safe.
extern "C" const char* __tsan_default_options() { return "report_signal_unsafe=0"; }

namespace memtally::unwind {
namespace {

std::vector<uintptr_t> addresses(const Walker& walker) {
  std::vector<uintptr_t> ips;
  for (const Frame& frame : walker.frames()) ips.push_back(frame.ip);
  return ips;
}

/// Walks with the tuned walker, which keeps its last stack, and with the general one, and asks for a
/// shortcut.
struct Comparison {
  std::unique_ptr<Walker> tuned = std::make_unique<Walker>();
  std::unique_ptr<Walker> general = std::make_unique<Walker>();
  std::map<uint64_t, std::vector<uintptr_t>> by_hash;
  std::unique_ptr<Shortcuts> shortcuts = std::make_unique<Shortcuts>();
  PinnedFrames pinned;
  size_t recognised = 0;
  size_t reused = 0;
  size_t differences = 0;

  [[gnu::noinline]] void check() {
    const Registers start = caller();
    const uint64_t known = shortcuts->find(start, pinned);
    tuned->walk(start);
    if (!known) shortcuts->offer(*tuned, pinned);
    recognised += known != 0;
    general->walk_generally(start);
    differences += known && known != general->hash();
    differences += !libgcc_agrees(*tuned);
    reused += tuned->reused();
    const auto ips = addresses(*tuned);
    differences += ips != addresses(*general) || tuned->hash() != general->hash() ||
                   by_hash.try_emplace(tuned->hash(), ips).first->second != ips;
  }
};

void escape(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

Comparison* comparison;
void descend(uint64_t path);

// One function for each kind of frame. Two are the same size, so that only their return addresses differ.
template <int Twin>
[[gnu::noinline]] void plain(uint64_t path) {
  descend(path);
  asm volatile("" : : "i"(Twin));
}
[[gnu::noinline]] void large(uint64_t path) {
  char bytes[9000];
  escape(bytes);
  descend(path);
  escape(bytes);
}
[[gnu::noinline]] void variable(uint64_t path) {
  void* bytes = alloca(16 + path % 5 * 16);
  descend(path);
  escape(bytes);
}
[[gnu::noinline]] void realigned(uint64_t path) {
  alignas(128) char bytes[128];
  void* more = alloca(16 + path % 3 * 16);
  escape(bytes);
  descend(path);
  escape(more);
}
[[gnu::noinline]] void through_libc(uint64_t path) {
  uint64_t key = path;
  const auto compare = [](const void* a, const void*) {
    descend(*static_cast<const uint64_t*>(a));
    return 0;
  };
  uint64_t pair[] = {key, key};
  qsort(pair, 2, sizeof key, compare);
}

/// What to do at the end of a path, in place of a check. It is called once.
std::function<void()> at_end;

[[gnu::noinline]] void descend(uint64_t path) {
  constexpr std::array kSteps{plain<0>, plain<1>, large, variable, realigned, through_libc};
  if (path == 0 && at_end) {
    std::exchange(at_end, nullptr)();
  } else if (path == 0) {
    comparison->check();
  } else {
    kSteps[path % kSteps.size()](path / kSteps.size());
  }
  escape(&path);
}

/// It avoids qsort, which sanitizers make compare more than once.
constexpr uint64_t kPath = 4 + 6 * (0 + 6 * 3);

class WalkerTest : public testing::Test, protected Comparison {
 protected:
  WalkerTest() { comparison = this; }
};

TEST_F(WalkerTest, AgreesWithTheGeneralUnwinderOnRandomStacks) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20000; ++i) descend(random() % (i % 2 ? 200 : 100000));
  EXPECT_EQ(differences, 0U);
  EXPECT_GT(by_hash.size(), 5000U);
#ifdef MEMTALLY_OWN_UNWINDER
  EXPECT_GT(reused, 20000U);
#endif
}

TEST_F(WalkerTest, NoShortcutSurvivesAnUnloadedModule) {
  for (int generation = 0; generation < 5; ++generation) {
    forget_modules();
    const size_t earlier_hashes = by_hash.size();
    for (int i = 0; i < 200; ++i) descend(1);
    EXPECT_GT(by_hash.size(), earlier_hashes);
  }
  EXPECT_EQ(differences, 0U);
}

#ifdef MEMTALLY_OWN_UNWINDER
TEST_F(WalkerTest, RecognisesStacksThatKeepComingOnAnyThread) {
  // Twins in any order share a shape. The others move the frame pointer, or are a few pages long.
  const auto repeat = [&] {
    constexpr std::array<uint64_t, 10> kPaths{6, 1, 6 * 6, 7, 6 * 6 + 1, 6 * 7, 2, 3, 6 * 3 + 1, 6 * 2 + 3};
    std::mt19937_64 random(2);
    shortcuts->forget();
    tuned->forget();
    recognised = 0;
    for (int i = 0; i < 10000; ++i) descend(kPaths[random() % kPaths.size()]);
    EXPECT_GT(recognised, 8000U);
  };
  repeat();
  std::thread(repeat).join();
  EXPECT_EQ(differences, 0U);
}

TEST_F(WalkerTest, TellsStacksApartThatDifferOnlyInTheirPinnedFrames) {
  constexpr std::array<uint64_t, 5> kPaths{6, 7, 6 * 6 + 1, 6 * 3 + 1, 6 * 2 + 3};
  std::mt19937_64 random(3);
  const auto descend_further = [&] {
    const auto address = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    general->walk_generally(caller());
    // The same stacks also come with nothing pinned.
    if (random() % 4 != 0) pinned = {address, extend_hash(general->hash(), address)};
    descend(kPaths[random() % kPaths.size()]);
    pinned = {};
  };
  for (int i = 0; i < 10000; ++i) {
    at_end = descend_further;
    descend(kPaths[random() % kPaths.size()]);
  }
  EXPECT_GT(recognised, 3000U);
  EXPECT_EQ(differences, 0U);
}

TEST_F(WalkerTest, TakesNoShortcutOnAFiberWhoseStackMayShrink) {
  constexpr size_t kBytes = 256 << 10;
  void* stack = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ucontext_t fiber{};
  ucontext_t back{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = stack, .ss_size = kBytes};
  fiber.uc_link = &back;
  const auto run = [] {
    for (int i = 0; i < 200; ++i) descend(7);
  };
  makecontext(&fiber, run, 0);
  swapcontext(&back, &fiber);
  munmap(stack, kBytes);
  EXPECT_GT(reused, 200U);
  EXPECT_EQ(recognised, 0U);
}
#endif

TEST_F(WalkerTest, CrossesSignalFrames) {
  const auto previous = std::signal(SIGUSR1, [](int) { descend(kPath); });
#pragma GCC unroll 1
  for (int i = 0; i < 10; ++i) {
    std::raise(SIGUSR1);
    std::raise(SIGUSR1);
    descend(kPath);
  }
  std::signal(SIGUSR1, previous);
  EXPECT_EQ(differences, 0U);
  EXPECT_EQ(by_hash.size(), 3U);
}

[[gnu::noinline]] void recurse(size_t depth) {
  depth ? recurse(depth - 1) : comparison->check();
  escape(&depth);
}

TEST_F(WalkerTest, KeepsTheInnermostFramesOfADeepStack) {
  for (size_t depth = Walker::kMaxFrames - 30; depth < Walker::kMaxFrames + 5; ++depth) recurse(depth);
  EXPECT_TRUE(tuned->is_truncated());
  EXPECT_EQ(tuned->frames().size(), Walker::kMaxFrames);
  recurse(3);
  EXPECT_FALSE(tuned->is_truncated());
  EXPECT_EQ(differences, 0U);
}

TEST_F(WalkerTest, NoHashSurvivesAnUnloadedModule) {
#pragma GCC unroll 1
  for (int i = 0; i < 20; ++i) {
    forget_modules();
    descend(kPath);
  }
  EXPECT_EQ(by_hash.size(), 20U);
  EXPECT_EQ(differences, 0U);
}

[[maybe_unused, gnu::noinline]] void walk_both_ways() {
  const Registers start = caller();
  comparison->tuned->walk(start);
  comparison->general->walk_generally(start);
  escape(&start);
}

#ifdef MEMTALLY_OWN_UNWINDER
[[gnu::noinline]] void start_of_a_stack() {
  walk_both_ways();
  escape(nullptr);
}

TEST_F(WalkerTest, EndsAtAFunctionThatIsKnownToStartAStack) {
  start_of_a_stack();
  const Frame first = tuned->frames().back();
  EXPECT_GT(tuned->frames().size(), 1U);
  mark_stack_start(first.ip - 1, 1);
  forget_modules();
  start_of_a_stack();
  EXPECT_THAT(addresses(*tuned), testing::ElementsAre(first.ip));
  EXPECT_THAT(addresses(*general), testing::ElementsAre(first.ip));
}

TEST_F(WalkerTest, TellsACallThatWasInterruptedFromOneThatWasLeft) {
  static uintptr_t caller_sp = 0;
  static bool has_left_in_handler = true;
  walk_both_ways();
  caller_sp = tuned->frames().back().sp;
  const auto previous = std::signal(SIGUSR1, [](int) { has_left_in_handler = has_left_call(caller_sp); });
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, previous);
  EXPECT_FALSE(has_left_in_handler);
  EXPECT_TRUE(has_left_call(caller_sp));
}
#endif

#ifdef __x86_64__
// Its table says that the frame is found through rbp, which holds rubbish.
extern "C" void call_with_wrong_table(void (*)(), uintptr_t rubbish);
asm(R"(
  .pushsection .text
call_with_wrong_table:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa %rbp, 16
  mov %rsi, %rbp
  call *%rdi
  pop %rbp
  ret
  .cfi_endproc
  .popsection
)");

TEST_F(WalkerTest, StopsAtAWrongTableWithoutFaulting) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  for (const uintptr_t rubbish :
       {uintptr_t{0}, uintptr_t{8}, here + (12 << 20), ~uintptr_t{0} - 16, ~uintptr_t{0} / 2}) {
    call_with_wrong_table(walk_both_ways, rubbish);
    EXPECT_EQ(tuned->frames().size(), 1U);
    EXPECT_EQ(general->frames().size(), 1U);
  }
}

TEST_F(WalkerTest, InventsNoFrameFromWhatIsNoReturnAddress) {
  static const int kData = 0;
  const std::vector<char> block(64);
  for (const void* rubbish : {static_cast<const void*>(&kData), static_cast<const void*>(&block[32]),
                              reinterpret_cast<const void*>(0x1234)}) {
    const std::array<const void*, 2> frame{nullptr, rubbish};
    call_with_wrong_table(walk_both_ways, reinterpret_cast<uintptr_t>(frame.data()));
    EXPECT_EQ(tuned->frames().size(), 1U);
    EXPECT_EQ(general->frames().size(), 1U);
  }
}

// As Intel's compiler and OpenSSL's assembly do, it finds its frame through rbx, and saves r12 by an
// expression.
extern "C" void call_through_rbx(void (*)());
asm(R"(
  .pushsection .text
call_through_rbx:
  .cfi_startproc
  push %rbx
  .cfi_def_cfa_offset 16
  .cfi_offset %rbx, -16
  mov %rsp, %rbx
  .cfi_def_cfa_register %rbx
  and $-64, %rsp
  sub $64, %rsp
  mov %r12, (%rsp)
  # r12 is at ((CFA - 16) & -64) - 64.
  .cfi_escape 0x10, 12, 8, 0x40, 0x1c, 0x09, 0xc0, 0x1a, 0x09, 0xc0, 0x22
  xor %r12, %r12
  call *%rdi
  mov (%rsp), %r12
  mov %rbx, %rsp
  pop %rbx
  ret
  .cfi_endproc

call_through_r12:
  .cfi_startproc
  push %r12
  .cfi_def_cfa_offset 16
  .cfi_offset %r12, -16
  mov %rsp, %r12
  .cfi_def_cfa_register %r12
  call call_through_rbx
  pop %r12
  ret
  .cfi_endproc
  .popsection
)");
extern "C" void call_through_r12(void (*)());

TEST_F(WalkerTest, StepsOverFramesThatAreFoundThroughOtherRegisters) {
  call_through_r12([] { descend(kPath); });
  EXPECT_GT(tuned->frames().size(), 8U);
  EXPECT_EQ(differences, 0U);
}
#endif

}  // namespace
}  // namespace memtally::unwind
