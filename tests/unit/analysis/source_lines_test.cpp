#include "analysis/stacks/source_lines.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace memtally::analysis {
namespace {

using testing::ElementsAre;

TEST(SourceLines, ShortStringsStayAndCommentsGo) {
  EXPECT_THAT(shareable_lines("\tx = load('a#b.npy')  # it's mine\r\ny = 7 // 2", true),
              ElementsAre("x = load('a#b.npy')", "y = 7 // 2"));
  EXPECT_THAT(shareable_lines("\uFEFFx = 1\ry = 2", true), ElementsAre("x = 1", "y = 2"));
  EXPECT_THAT(shareable_lines("#define A f('\"', \"a\\\"b\") /* one\ntwo */ g(); // three", false),
              ElementsAre("#define A f('\"', \"a\\\"b\")", "g();"));
}

TEST(SourceLines, StringsThatMayBeSecretAreHidden) {
  for (const char* line :
       {"open(Password='hunter2')", "f('hunter2', api_key=x)", "f('hunter2-0123456789ab')",
        "f('me:hunter2@db')", "db.connect('me', 'hunter2')", "f(token=\n  'hunter2')",
        "f(\"\"\"one\nhunter2\"\"\", g())", "f('one\\\nhunter2')", "f()  # hunter2", "f(secret='hunter2"}) {
    EXPECT_THAT(shareable_lines(line, true), testing::Each(testing::Not(testing::HasSubstr("hunter2"))))
        << line;
  }
  EXPECT_THAT(shareable_lines("f(R\"x(a \")\nhunter2)x\", g());", false), ElementsAre("f(\"…\"", ", g());"));
}

}  // namespace
}  // namespace memtally::analysis
