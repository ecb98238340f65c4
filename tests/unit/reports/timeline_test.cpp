// The split of RSS between two pictures.
#include "analysis/timeline.hpp"

#include <gtest/gtest.h>

namespace memtally::analysis {
namespace {

TEST(RssHistory, LiveHeapFallsWhenItIsFreedAndNotGradually) {
  Process process;
  process.pictures = {{.time_ns = 10, .parts = {900, 100}}, {.time_ns = 50, .parts = {100, 900}}};
  process.timeline = {{10, 900, 1000}, {20, 900, 1000}, {30, 950, 1000}, {40, 100, 1000}, {50, 100, 1000}};
  std::vector<uint64_t> live;
  for (const capture::Picture& picture : rss_history(process)) {
    EXPECT_EQ(picture.total(), 1000);
    live.push_back(picture[capture::RssPart::heap_live]);
  }
  EXPECT_EQ(live, (std::vector<uint64_t>{900, 900, 900, 100, 100}));
}

TEST(RssHistory, LiveHeapIsNoMoreThanWasRequestedAfterTheLastPicture) {
  Process process;
  process.pictures = {{.time_ns = 10, .parts = {800, 100, 100}}};
  process.timeline = {{10, 900, 1000}, {20, 300, 1000}};
  const capture::Picture last = rss_history(process).back();
  EXPECT_EQ(last[capture::RssPart::heap_live], 200);
  EXPECT_EQ(last[capture::RssPart::heap_free], 700);
}

}  // namespace
}  // namespace memtally::analysis
