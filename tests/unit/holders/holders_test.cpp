#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "base/descriptor.hpp"
#include "base/proc_status.hpp"
#include "holders/find_holders.hpp"
#include "holders/graph.hpp"
#include "holders/native_types.hpp"
#include "holders/pymalloc.hpp"

namespace memtally::holders {
namespace {

using Page = std::array<uint64_t, MemoryCopy::kPageWords>;

RC_GTEST_PROP(MemoryCopy, GivesEveryWordBack, (bool is_plain)) {
  const uint64_t address = *rc::gen::element<uint64_t>(0x10000, 0x7f00'0000'0000);
  const auto near = [&](int64_t distance) { return address + distance; };
  const auto word = rc::gen::oneOf(
      rc::gen::arbitrary<uint64_t>(), rc::gen::map(rc::gen::inRange<int64_t>(-5000, 5000), near),
      rc::gen::element<uint64_t>(0, 0xffff, 0x10000, UINT64_MAX, near(INT32_MAX), near(INT32_MAX) + 1,
                                 near(INT32_MIN), near(INT32_MIN) - 1));
  Page words{};
  std::ranges::copy(*rc::gen::container<std::vector<uint64_t>>(words.size(), word), words.begin());
  MemoryCopy memory(is_plain ? MemoryCopy::Form::plain : MemoryCopy::Form::packed);
  memory.add_page(address, words);

  std::map<uint64_t, uint64_t> expected, visited;
  for (size_t i = 0; i < words.size(); ++i) {
    RC_ASSERT(memory.word(address + 8 * i) == words[i]);
    if (i >= 37 && words[i] > 0xffff && words[i] < kAddressEnd) expected[address + 8 * i] = words[i];
  }
  memory.for_each_address(address + 8 * 37 - 3, address + 3 * kPageBytes,
                          [&](uint64_t at, uint64_t value) { visited[at] = value; });
  RC_ASSERT(visited == expected);
}

RC_GTEST_PROP(Nodes, FindsTheOneAtEachAddress, ()) {
  const auto sizes = *rc::gen::container<std::vector<uint64_t>>(
      rc::gen::element<uint64_t>(0, 8, 24, 500, 4096, 9000, 65535, 65536));
  Nodes nodes;
  std::vector<Node> all;
  for (uint64_t address = 0x5555'0000'0010; const uint64_t bytes : sizes) {
    nodes.add(all.emplace_back(Node{address, bytes}));
    address += bytes + 16;
  }
  nodes.finish();
  for (const Node& node : all) {
    for (const uint64_t address : {node.begin, node.begin + node.bytes / 2, node.end() - (node.bytes != 0)})
      RC_ASSERT(nodes[nodes.find(address).value()].begin == node.begin);
    RC_ASSERT(!nodes.find(node.begin - 1) && !nodes.find(node.end() + 1));
  }
}

TEST(NativeTypes, AreCalledWhatTheirUserCallsThem) {
  EXPECT_EQ(
      step_for_class(
          "std::_Sp_counted_ptr_inplace<app::Session, std::allocator<void>, (__gnu_cxx::_Lock_policy)2>"),
      "app::Session");
  EXPECT_EQ(step_for_class("std::_Sp_counted_ptr_inplace<std::map<int, int>, std::allocator<void> >"),
            "std::map<…>");
  EXPECT_EQ(step_for_class("std::_Sp_counted_ptr<Session*, (__gnu_cxx::_Lock_policy)2>"), "");
  EXPECT_EQ(step_for_class("torch::autograd::generated::AddBackward0"), "autograd graph");
}

/// The memory of a real Python that has objects of every kind that is decoded.
class PythonCopy : public testing::Test {
 protected:
  void SetUp() override {
    FILE* python = popen(R"sh(exec python3 -c "
import collections, ctypes, os, signal, sys
class Record:
    def __init__(self, i): self.name, self.parts = str(i), (i, [i], {i}, {i: i}, lambda: i)
def failure():
    try: raise ValueError
    except ValueError as error: return error
def main():
    records = collections.deque([Record(i), failure(), (j for j in range(i))] for i in range(1000))
    ctypes.pythonapi.PyInterpreterState_Get.restype = ctypes.c_void_p
    print(os.getpid(), sys.version_info.minor, ctypes.pythonapi.PyInterpreterState_Get(), flush=True)
    signal.pause()
main()")sh",
                         "r");
    int pid = 0;
    facts_.object_header = 16;
    ASSERT_EQ(fscanf(python, "%d %lu %lu", &pid, &facts_.minor_version, &facts_.interpreter), 3);
    const std::string folder = "/proc/" + std::to_string(pid);
    while (base::read_file(folder + "/stat").value().find(") S ") == std::string::npos) usleep(1000);
    read(folder);
    kill(pid, SIGKILL);
    pclose(python);
    if (!knows_python(facts_)) GTEST_SKIP() << "python3 is of another version";
  }

  /// It also checks that every byte has exactly one holder.
  capture::Look look_at(const std::map<uint64_t, Page>& pages, bool is_packed) const {
    Scene scene{.memory = MemoryCopy(is_packed ? MemoryCopy::Form::packed : MemoryCopy::Form::plain),
                .regions = regions_,
                .python = facts_};
    for (const auto& [address, words] : pages) scene.memory.add_page(address, words);
    for (const auto& [path, begin] : modules_) scene.modules.add(path, symbols::ElfFile(path), begin, false);
    for (const Node& block : blocks_) scene.nodes.add(block);
    add_pymalloc_slots(scene);
    scene.nodes.finish();
    capture::Look look;
    find_holders(scene, look);
    uint64_t bytes = 0;
    for (NodeId node = 0; node < scene.nodes.size(); ++node) bytes += scene.nodes[node].bytes;
    for (const capture::Holder& holder : look.holders) bytes -= holder.bytes;
    EXPECT_EQ(bytes, 0U);
    return look;
  }

  std::map<uint64_t, Page> pages_;

 private:
  void read(const std::string& folder) {
    const base::Descriptor memory(open((folder + "/mem").c_str(), O_RDONLY));
    std::ifstream maps(folder + "/maps");
    for (std::string line; std::getline(maps, line);) {
      std::istringstream fields(line);
      uint64_t begin = 0, end = 0, offset = 0;
      std::string access, skipped, path;
      char dash = 0;
      fields >> std::hex >> begin >> dash >> end >> access >> offset >> skipped >> skipped >> path;
      if (path.starts_with('/') && offset == 0) modules_.try_emplace(path, begin);
      if (access != "rw-p") continue;
      for (uint64_t page = begin; page < end; page += kPageBytes)
        ASSERT_EQ(pread(memory.get(), pages_[page].data(), kPageBytes, page),
                  static_cast<ssize_t>(kPageBytes));
      if (path == "[heap]") {
        add_blocks(begin, end);
      } else {
        regions_.push_back({begin, end, path.empty() ? Region::Kind::other : Region::Kind::static_data});
      }
    }
  }

  /// Each of glibc's blocks follows its size, and the next one's says whether it is in use.
  void add_blocks(uint64_t begin, uint64_t end) {
    const auto size_at = [&](uint64_t chunk) {
      return pages_.at(chunk / kPageBytes * kPageBytes)[chunk % kPageBytes / 8 + 1];
    };
    for (uint64_t chunk = begin, next = 0; (next = chunk + size_at(chunk) / 16 * 16) < end && next > chunk;
         chunk = next) {
      if (size_at(next) % 2 == 1) blocks_.push_back({chunk + 16, next - chunk - 8});
    }
  }

  wire::PythonFacts facts_;
  std::vector<Region> regions_;
  std::vector<Node> blocks_;
  std::map<std::string, uint64_t> modules_;
};

TEST_F(PythonCopy, HasItsRecordsUnderTheirVariable) {
  const capture::Look look = look_at(pages_, true);
  const auto records = std::ranges::find(look.holders, "Record", &capture::Holder::type);
  ASSERT_NE(records, look.holders.end());
  EXPECT_EQ(records->objects, 1000U);
  const capture::Holder* root = &*records;
  while (root->parent) root = &look.holders[*root->parent];
  EXPECT_EQ(root->name + ", " + root->scope, "records, a local of main() in <string>");
}

// MEMTALLY_TEST_SCRAMBLES asks for more rounds, which is worth doing under the sanitizers after a change.
TEST_F(PythonCopy, CanBeScrambledInAnyWay) {
  std::vector<uint64_t*> used;
  std::map<uint64_t, Page> scrambled = pages_;
  for (auto& [address, words] : scrambled) {
    for (uint64_t& word : words) {
      if (word != 0) used.push_back(&word);
    }
  }
  const char* rounds = std::getenv("MEMTALLY_TEST_SCRAMBLES");
  for (int seed = 0; seed < (rounds ? std::atoi(rounds) : 4); ++seed) {
    std::mt19937_64 chance(seed);
    for (auto& [address, words] : scrambled) words = pages_[address];
    for (size_t changes = used.size() >> (4 + seed % 4 * 2); changes > 0; --changes) {
      uint64_t& word = *used[chance() % used.size()];
      const std::array<uint64_t, 7> values{chance(),
                                           0,
                                           UINT64_MAX >> chance() % 64,
                                           *used[chance() % used.size()],
                                           word ^ uint64_t{1} << chance() % 64,
                                           word + chance() % 64 - 32,
                                           chance() % 256};
      word = values[chance() % values.size()];
    }
    SCOPED_TRACE(seed);
    look_at(scrambled, seed % 8 == 3);
  }
}

}  // namespace
}  // namespace memtally::holders
