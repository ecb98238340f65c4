#include "memtally/stack_tree.hpp"

#include <dlfcn.h>

#include <random>
#include <thread>

#include "support.hpp"

using memtally::Frame;
using memtally::Stack;
using memtally::StackTree;

// Outside the anonymous namespace, which would be a part of their names.
[[gnu::noinline]] void dispatch_inner(StackTree& tree) { tree.record(); }
[[gnu::noinline]] void dispatch_outer(StackTree& tree) { dispatch_inner(tree); }
[[gnu::noinline]] void user_code(StackTree& tree) { dispatch_outer(tree); }
[[gnu::noinline]] void recurse(StackTree& tree, int depth) {
  depth ? recurse(tree, depth - 1) : tree.record();
}
[[gnu::always_inline]] inline Stack inlined_capture() { return Stack::capture(); }

namespace {

TEST(Stack, ComparesFunctionAndPositionByValue) {
  const Stack stack{{"main", "a.c", 3}, {"f", "a.c", 9}};
  const Stack same{{"main", "a.c", 3}, {"f", "a.c", 9}};
  EXPECT_EQ(stack, same);
  EXPECT_EQ(std::hash<Stack>()(stack), std::hash<Stack>()(same));
  EXPECT_NE(stack, (Stack{{"main", "a.c", 3}, {"F", "a.c", 9}}));
  EXPECT_NE(stack, (Stack{{"main", "a.c", 3}, {"f", "a.c", 10}}));
  EXPECT_NE(stack, (Stack{{"f", "a.c", 9}, {"main", "a.c", 3}}));
  EXPECT_EQ(to_string(stack), "main (a.c:3) > f (a.c:9)");
  EXPECT_EQ(to_string(Frame{.file = "/lib/libz.so", .offset = 255}), "libz.so+0xff");
}

TEST(Stack, ACapturedOneEndsAtItsCallerAndEqualsItsFrames) {
  const auto [stack, line] = std::pair(inlined_capture(), __LINE__);
  const std::vector<Frame> frames = stack.frames();
  ASSERT_GT(frames.size(), 4);
  EXPECT_EQ(innermost_of(stack), "inlined_capture");
  EXPECT_EQ(frames.rbegin()[1].line, line);
  EXPECT_TRUE(frames.rbegin()[1].file.ends_with("stack_tree_test.cpp"));
  EXPECT_EQ(stack, Stack(frames));
  EXPECT_EQ(std::hash<Stack>()(stack), std::hash<Stack>()(Stack(frames)));
}

TEST(Stack, NamesOutliveTheirLibraryAndDoNotPassToTheNext) {
  static std::vector<Stack> stacks;
  stacks.clear();
  for (const char* path : {first_PLUGIN, second_PLUGIN, first_PLUGIN}) {
    void* plugin = dlopen(path, RTLD_NOW);
    ASSERT_TRUE(plugin) << dlerror();
    reinterpret_cast<int (*)(void (*)())>(dlsym(plugin, "plugin_entry"))(
        [] { stacks.push_back(Stack::capture()); });
    dlclose(plugin);
  }
  EXPECT_NE(to_string(stacks[0]).find("first_inner"), std::string::npos) << to_string(stacks[0]);
  EXPECT_NE(to_string(stacks[1]).find("second_inner"), std::string::npos) << to_string(stacks[1]);
  EXPECT_EQ(stacks[1].frames().size(), stacks[0].frames().size());
  EXPECT_EQ(stacks[2], stacks[0]);
}

TEST(Stack, CanBeCapturedWhileItsThreadEnds) {
  struct Late {
    ~Late() { dispatch_inner(*tree); }
    StackTree* tree;
  };
  StackTree tree;
  std::thread([&] {
    static thread_local const Late late{&tree};
    dispatch_inner(tree);
  }).join();
  EXPECT_EQ(tree.unique_branches(), 2);
  EXPECT_EQ(innermost_of(tree.last_descriptor()), "dispatch_inner");
}

TEST(StackTree, TrimsOnlyFromTheInnermostEnd) {
  StackTree whole, trimmed(StackTree::Unit::events, {"dispatch_*"}),
      middle(StackTree::Unit::events, {"dispatch_o*"});
  for (StackTree* tree : {&whole, &trimmed, &middle}) user_code(*tree);
  EXPECT_EQ(innermost_of(whole.last_descriptor()), "dispatch_inner");
  EXPECT_EQ(innermost_of(trimmed.last_descriptor()), "user_code");
  EXPECT_EQ(middle.render(), whole.render());
}

TEST(StackTree, FilesAnEmptyStackUnderUnknown) {
  StackTree tree(StackTree::Unit::events, {"*"});
  tree.record();
  tree.record(1, Stack());
  EXPECT_EQ(tree.render(true), "<unknown>  [2 events, 2 calls]\n");
}

TEST(StackTree, CountsEventsBranchesNodesAndLeaves) {
  StackTree tree;
  for (const char* path : {"a>b", "a>b>c", "a>b"}) tree.record(5, stack_of(path));
  EXPECT_EQ(tree.total_events(), 3);
  EXPECT_EQ(tree.total_weight(), 15);
  EXPECT_EQ(tree.unique_branches(), 2);
  const auto nodes = tree.nodes();
  ASSERT_EQ(nodes.size(), 3);
  EXPECT_TRUE(!nodes[0].is_leaf && !nodes[1].is_leaf && nodes[2].is_leaf);
  EXPECT_EQ(nodes[1].events, 3);
  EXPECT_EQ(nodes[1].weight, 15);
  EXPECT_EQ(nodes[1].self_weight, 10);
  tree.record(0, stack_of("z"));
  EXPECT_EQ(tree.unique_branches(), 3);
}

TEST(StackTree, RecursionHasANodePerDepthUpToALimitThatShows) {
  StackTree tree;
  recurse(tree, 4);
  const auto nodes = tree.nodes();
  EXPECT_EQ(std::count_if(nodes.begin(), nodes.end(),
                          [](auto& n) { return n.frame.function.starts_with("recurse"); }),
            5);
  tree.reset();
  recurse(tree, 1500);
  EXPECT_EQ(tree.nodes().at(0).frame.function, "[truncated]");
}

TEST(StackTree, EveryNodeWeighsItsSelfAndItsChildren) {
  StackTree tree(StackTree::Unit::bytes);
  std::mt19937 random(1);
  for (int event = 0; event < 300; ++event) {
    std::vector<Frame> frames(random() % 6);
    for (Frame& frame : frames) frame.function = static_cast<char>('a' + random() % 3);
    tree.record(random() % 1000, Stack(frames));
  }
  const auto nodes = tree.nodes();
  uint64_t roots = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    uint64_t children = 0;
    for (size_t j = i + 1; j < nodes.size() && nodes[j].depth > nodes[i].depth; ++j)
      children += nodes[j].depth == nodes[i].depth + 1 ? nodes[j].weight : 0;
    ASSERT_EQ(nodes[i].weight, nodes[i].self_weight + children);
    roots += nodes[i].depth == 0 ? nodes[i].weight : 0;
  }
  EXPECT_EQ(roots, tree.total_weight());
}

TEST(StackTree, ResetClearsEverythingButNotACopy) {
  StackTree tree(StackTree::Unit::bytes);
  EXPECT_FALSE(tree.last_descriptor());
  tree.record();
  tree.record(1, stack_of("a>b"));
  EXPECT_EQ(tree.last_descriptor(), stack_of("a>b"));
  const StackTree copy = tree;
  tree.reset();
  EXPECT_FALSE(tree.last_descriptor());
  EXPECT_EQ(tree.total_events() + tree.total_weight() + tree.unique_branches() + tree.nodes().size(), 0);
  EXPECT_EQ(tree.unit(), StackTree::Unit::bytes);
  EXPECT_EQ(copy.unique_branches(), 2);
}

TEST(StackTree, RendersByFallingWeightThenName) {
  StackTree tree(StackTree::Unit::nanoseconds);
  tree.record(2, stack_of("main>b"));
  tree.record(7, stack_of("main>c>two\nlines"));
  tree.record(2, stack_of("main>a"));
  tree.record(20, stack_of("worker"));
  EXPECT_EQ(tree.render(), "worker\nmain\n   c\n      two lines\n   a\n   b\n");
  EXPECT_TRUE(tree.render(true).starts_with("worker  [20 ns, 1 call]\nmain  [11 ns, 3 calls]\n"));
}

}  // namespace
