#include "symbols/module_symbols.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <link.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace memtally::symbols {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kBuildId = "ab01234567890123";

/// Compiles the specimen in a scratch directory and runs it, to learn where its calls are.
class Specimen : public testing::Test {
 protected:
  struct Mark {
    uint32_t line = 0;
    uint64_t address = 0;
  };

  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "symbols-XXXXXX";
    directory_ = mkdtemp(pattern.data());
  }
  void TearDown() override { fs::remove_all(directory_); }

  bool shell(const std::string& command) const {
    return std::system(("cd '" + directory_.string() + "' && " + command).c_str()) == 0;
  }
  bool is_installed(const std::string& program) const {
    return shell("command -v " + program + " >/dev/null");
  }

  void build(const std::string& compiler, const std::string& build_id = std::string("0x") + kBuildId) {
    ASSERT_TRUE(shell(compiler + " -c '" SPECIMEN "' && " + compiler +
                      " specimen.o -o program -Wl,--build-id=" + build_id + " && ./program > marks"));
    std::ifstream lines(directory_ / "marks");
    for (std::string label; lines >> label;) lines >> marks_[label].line >> marks_[label].address;
  }

  ModuleSymbols open(const std::string& build_id = kBuildId) const {
    return {ElfFile(directory_ / "program"), build_id, directory_ / "debug"};
  }

  std::vector<std::string> functions(ModuleSymbols& module, const std::string& label) {
    std::vector<std::string> names;
    for (const Location& location : module.resolve(marks_.at(label).address))
      names.push_back(location.function);
    return names;
  }

  void expect_full_detail(ModuleSymbols module) {
    EXPECT_EQ(module.problem(), "");
    ASSERT_THAT(functions(module, "inlined"),
                ElementsAre("shapes::outer()", HasSubstr("shapes::(anonymous namespace)::Private::middle"),
                            "shapes::inner(int)"));
    const std::vector<Location> chain = module.resolve(marks_["inlined"].address);
    EXPECT_EQ(chain[0].line, marks_["inlined"].line + 8);
    EXPECT_EQ(chain[1].line, marks_["inlined"].line + 4);
    for (const Location& location : chain) EXPECT_EQ(location.file, SPECIMEN);
    for (const auto& [label, mark] : marks_)
      EXPECT_EQ(module.resolve(mark.address).back().line, mark.line) << label;
    EXPECT_THAT(functions(module, "static"), ElementsAre("file_local(int)"));
    EXPECT_THAT(functions(module, "plain"), ElementsAre("f"));
    EXPECT_THAT(functions(module, "nested"), ElementsAre(EndsWith("Local::run()")));
  }

  fs::path directory_;
  std::map<std::string, Mark> marks_;
};

class CompiledWith : public Specimen, public testing::WithParamInterface<std::string> {};

TEST_P(CompiledWith, GivesInlinedFramesFilesAndLines) {
  if (!is_installed(GetParam().substr(0, GetParam().find(' ')))) GTEST_SKIP() << "the compiler is missing";
  build(GetParam());
  expect_full_detail(open());
}

INSTANTIATE_TEST_SUITE_P(Symbols, CompiledWith,
                         testing::Values("g++ -O0 -g", "g++ -O2 -gdwarf-4", "g++ -O2 -gdwarf-5 -gz",
                                         "g++ -O2 -g -fno-pie -no-pie", "g++ -O2 -g -flto",
                                         "g++ -O2 -gdwarf-4 -gsplit-dwarf", "clang++ -O2 -gdwarf-4",
                                         "clang++ -O2 -gdwarf-5 -ffunction-sections"));

TEST_F(Specimen, WithoutDebugInformationTheSymbolTableNamesIt) {
  build("g++ -O2");
  ModuleSymbols module = open();
  EXPECT_THAT(functions(module, "inlined"), ElementsAre("shapes::outer()"));
  EXPECT_THAT(functions(module, "static"), ElementsAre("file_local(int)"));
  EXPECT_EQ(module.resolve(marks_["static"].address).at(0).file, "");
}

TEST_F(Specimen, AStrippedFunctionDoesNotTakeItsNeighboursName) {
  build("g++ -O2 -rdynamic -s");
  ModuleSymbols module = open();
  EXPECT_THAT(functions(module, "plain"), ElementsAre("f"));
  EXPECT_THAT(functions(module, "static"), IsEmpty());
  EXPECT_THAT(module.resolve(UINT64_MAX), IsEmpty());
}

TEST_F(Specimen, ADebugFileIsFoundByBuildIdEvenWhenTheModuleIsGone) {
  build("g++ -O2 -g");
  ASSERT_TRUE(
      shell("mkdir -p debug/.build-id/ab && objcopy --only-keep-debug --compress-debug-sections program "
            "debug/.build-id/ab/01234567890123.debug && strip program"));
  expect_full_detail(open());
  fs::remove(directory_ / "program");
  expect_full_detail(open());
}

TEST_F(Specimen, ALinkedDebugFileIsUsedOnlyIfItsChecksumMatches) {
  build("g++ -O2 -g", "none");
  ASSERT_TRUE(
      shell("mkdir .debug && objcopy --only-keep-debug program .debug/program && strip program && "
            "objcopy --add-gnu-debuglink=.debug/program program"));
  expect_full_detail(open(""));
  ASSERT_TRUE(shell("echo >> .debug/program"));
  ModuleSymbols module = open("");
  EXPECT_THAT(functions(module, "plain"), IsEmpty());
}

TEST_F(Specimen, ReadsWhatDwzMovedAndKeepsNoDescriptor) {
  if (!is_installed("dwz")) GTEST_SKIP() << "dwz is missing";
  build("g++ -O2 -g");
  ASSERT_TRUE(shell("cp program twin && dwz -m common.debug -r program twin && test -f common.debug"));
  expect_full_detail(open());

  const auto descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = descriptors();
  ModuleSymbols module = open();
  EXPECT_EQ(functions(module, "inlined").size(), 3);
  EXPECT_EQ(descriptors(), before);
}

TEST_F(Specimen, SaysWhyNothingCanBeNamed) {
  build("g++ -O2 -g");
  ModuleSymbols rebuilt = open("ffff");
  EXPECT_EQ(rebuilt.problem(), "the file has changed since it was loaded");
  EXPECT_THAT(functions(rebuilt, "plain"), IsEmpty());
  ASSERT_TRUE(shell("echo text > program"));
  EXPECT_EQ(open().problem(), "the file is not an executable or a library");
  ASSERT_TRUE(shell("rm program"));
  EXPECT_EQ(open().problem(), "the file is gone");
}

TEST_F(Specimen, ATruncatedFileGivesNoName) {
  build("g++ -O2 -g");
  fs::resize_file(directory_ / "program", fs::file_size(directory_ / "program") / 2);
  ModuleSymbols module = open();
  EXPECT_THAT(functions(module, "inlined"), IsEmpty());
}

TEST(SystemLibrary, AliasesGetTheirPublicName) {
  void* libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  ASSERT_EQ(dlinfo(libc, RTLD_DI_LINKMAP, &map), 0);
  ModuleSymbols module(ElfFile(map->l_name), "");
  for (const char* name : {"malloc", "free", "strdup", "fopen", "pthread_create"})
    EXPECT_EQ(module.resolve(reinterpret_cast<uintptr_t>(dlsym(libc, name)) - map->l_addr).at(0).function,
              name);
}

}  // namespace
}  // namespace memtally::symbols
