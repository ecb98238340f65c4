// What is parsed or formatted by hand: names, sizes, suppressions and terminal text.
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "analysis/memory/suppressions.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/units.hpp"
#include "cli/size.hpp"
#include "report/printable.hpp"
#include "report/text/wrap.hpp"

namespace memtally::analysis {
namespace {

using Texts = std::vector<std::string>;

std::string random_text(std::mt19937& random, const Texts& pieces, size_t most) {
  std::string text;
  for (size_t left = random() % (most + 1); left > 0; --left) text += pieces[random() % pieces.size()];
  return text;
}

TEST(Names, LoseTheirSignaturesAndThenTheirTemplateArguments) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"main", "main", "main"},
      {"site_new()", "site_new", "site_new"},
      {"int ns::f<int>(char const*) const", "ns::f<int>", "ns::f<…>"},
      {"(anonymous namespace)::Map<int, std::less<int> >::at(int) &&",
       "(anonymous namespace)::Map<int, std::less<int> >::at", "Map<…>::at"},
      {"operator new[](unsigned long)", "operator new[]", "operator new[]"},
      {"bool operator< <int>(A<int>, A<int>)", "operator< <int>", "operator< <…>"},
      {"Stream::operator<<(int)", "Stream::operator<<", "Stream::operator<<"},
      {"Text::operator char const*() const", "Text::operator char const*", "Text::operator char const*"},
      {"run(int)::{lambda(int)#1}::operator()(int) const", "run::{lambda(int)#1}::operator()",
       "run::{lambda}::operator()"},
      {"std::enable_if<(1)>(2), int>::type g<void (*)(int)>()", "g<void (*)(int)>", "g<…>"},
      {"name[abi:cxx11](int)", "name", "name"},
      {"std::__cxx11::basic_string<char>::append(char const*)", "std::__cxx11::basic_string<char>::append",
       "std::basic_string<…>::append"},
      {"main.(*Server).Serve", "main.(*Server).Serve", "main.(*Server).Serve"},
      {"<T as library::Trait>::call", "<T as library::Trait>::call", "<T as library::Trait>::call"}};
  for (const auto& [full, name, brief] : cases) {
    EXPECT_EQ(without_signature(full), name);
    EXPECT_EQ(without_template_noise(name), brief);
  }
}

TEST(Names, AnyTextLeavesSomeName) {
  std::mt19937 random(1);
  const Texts pieces = {"<",        ">",  "(", ")",     "{",      "[",  "]",    " ",
                        "operator", "::", "a", "std::", " const", "->", "[abi:"};
  for (int i = 0; i < 3000; ++i) {
    const std::string text = random_text(random, pieces, 8);
    EXPECT_EQ(without_template_noise(without_signature(text)).empty(), text.empty()) << text;
  }
}

TEST(Sizes, AreReadAsPeopleTypeThem) {
  using cli::parse_size;
  for (const char* text : {"2GiB", "2 gib", " 2G ", "2Gi", "2048m", "2147483648", "2147483648 bytes"}) {
    EXPECT_EQ(parse_size(text), uint64_t{2} << 30) << text;
  }
  EXPECT_EQ(parse_size("2 gb"), 2'000'000'000);
  EXPECT_EQ(parse_size("1.5K"), 1536);
  EXPECT_EQ(parse_size(".5kB"), 500);
  EXPECT_EQ(parse_size("1e6"), 1'000'000);
  EXPECT_EQ(parse_size("0"), 0);
  for (const char* text :
       {"", "ten", "G", "-1", "-0", "1,5G", "1.5", "2 G B", "2Gx", "16EiB", "inf", "nan", "1e999", "0x10"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
  EXPECT_EQ(cli::parse_share("2.5 %"), 0.025);
  EXPECT_EQ(cli::parse_share("0.5"), std::nullopt);
  EXPECT_EQ(cli::parse_seconds("250 MS"), 0.25);
  EXPECT_EQ(cli::parse_count("2.5"), std::nullopt);
}

TEST(Sizes, WhatIsPrintedReadsBack) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const uint64_t bytes = random() >> (1 + random() % 63);
    const auto expected = static_cast<double>(bytes);
    EXPECT_NEAR(static_cast<double>(cli::parse_size(bytes_text(expected)).value_or(0)), expected,
                expected / 200);
  }
  EXPECT_EQ(bytes_text(1023), "1023 B");
  EXPECT_EQ(bytes_text(kMiB - 1), "1.00 MiB");
  EXPECT_EQ(duration_text(999'900'000), "1.00 s");
  EXPECT_EQ(count_text(1'234'567, "call"), "1,234,567 calls");
}

TEST(Sizes, AnUnknownCharacterIsNeverIgnored) {
  std::mt19937 random(1);
  const Texts pieces = {"1", "9", "0", ".", "e", "-", " ", "k", "G", "i", "B"};
  for (int i = 0; i < 3000; ++i) {
    const std::string start = random_text(random, pieces, 5);
    const std::string text = start + random_text(random, {",", "x", "\xff", std::string(1, '\0')}, 1) + "?";
    EXPECT_EQ(cli::parse_size(text + random_text(random, pieces, 2)), std::nullopt) << text;
  }
}

TEST(SuppressionFiles, AreReadAsPeopleSaveThem) {
  const Texts expected = {"ns::f", "^my lib*$"};
  EXPECT_EQ(parse_suppressions("leak:ns::f\nleak:^my lib*$", "a"), expected);
  EXPECT_EQ(parse_suppressions("\xef\xbb\xbf# Known\r\n\r\n  LEAK : ns::f \t\r\nLeak:^my lib*$\r", "a"),
            expected);
  for (const char* line : {"ns::f", "race:f", "leak:", "leak"}) {
    try {
      parse_suppressions(std::string("# One\r\n") + line, "a.supp");
      ADD_FAILURE() << line;
    } catch (const std::runtime_error& error) {
      EXPECT_TRUE(contains(error.what(), "a.supp:2:")) << error.what();
    }
  }
}

TEST(SuppressionFiles, AnyTextGivesPatternsOrAnError) {
  std::mt19937 random(1);
  const Texts pieces = {"leak:", "leak:a", "\n", "\r",           "#",
                        " ",     ":",      "*",  "\xef\xbb\xbf", std::string(1, '\0')};
  for (int i = 0; i < 3000; ++i) {
    try {
      for (const std::string& pattern : parse_suppressions(random_text(random, pieces, 6), "a.supp")) {
        EXPECT_TRUE(!pattern.empty() && pattern == trimmed(pattern));
      }
    } catch (const std::runtime_error& error) {
      EXPECT_TRUE(contains(error.what(), "a.supp"));
    }
  }
}

TEST(SuppressionFiles, PatternsMatchLikeTheirRegularExpressions) {
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string pattern = random_text(random, {"^"}, 1);
    pattern += random_text(random, {"a", "b", "*"}, 4);
    pattern += random_text(random, {"$"}, 1);
    std::string expression;
    for (const char c : pattern) expression += c == '*' ? ".*" : std::string(1, c);
    const std::regex oracle(expression);
    for (int j = 0; j < 10; ++j) {
      const std::string text = "a" + random_text(random, {"a", "b"}, 5);
      EXPECT_EQ(matches_pattern(pattern, text), std::regex_search(text, oracle)) << pattern << " on " << text;
    }
  }
}

TEST(TerminalText, HasNoControlCharacters) {
  using report::printable;
  EXPECT_EQ(printable("naïve \"名\" \\n"), "naïve \"名\" \\n");
  EXPECT_EQ(printable("a\x1b[2J\n\t"), "a\\x1b[2J\\n\\t");
  EXPECT_EQ(printable("\xff!\xc3"), "\\xff!\\xc3");
  EXPECT_EQ(printable("\xc2\x9b"), "\\x9b");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
  std::mt19937 random(1);
  for (int i = 0; i < 3000; ++i) {
    const std::string once =
        printable(random_text(random, {"\xe2", "\x80", "\xf0", "\x9b", "\x1b", "é", "\"", "\\", "a"}, 7));
    EXPECT_EQ(printable(once), once);
  }
}

TEST(TerminalText, IsFittedByColumns) {
  EXPECT_EQ(report::width_of("é名"), 3);
  EXPECT_EQ(report::shortened("abcdefghij", 7), "abc…hij");
  EXPECT_EQ(report::cut_off("名名名名", 6), "名名…");
  EXPECT_EQ(report::first_items("load (a.c:1) ← main (b.c:2)", 18), "load (a.c:1) ← …");
  EXPECT_EQ(report::first_items("load (reader.c:1) ← main", 12), "load …");
  EXPECT_EQ(report::wrapped("one two three", 7), (Texts{"one two", "three"}));
}

}  // namespace
}  // namespace memtally::analysis
