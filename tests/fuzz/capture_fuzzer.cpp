// A damaged capture is refused with an Error, or reported without harm to memtally or the terminal.
// The input is the whole file: seed it with the captures in tests/fixtures.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "report/export/folded.hpp"
#include "report/json/json.hpp"
#include "report/text/text.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace memtally;
  const std::vector<std::string> paths = {std::filesystem::temp_directory_path() /
                                          ("memtally-fuzzed-" + std::to_string(getpid()))};
  std::ofstream(paths[0], std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  std::ostringstream out;
  try {
    const analysis::Job job = analysis::load_job(paths, {.trace = true});
    const analysis::Selection all(job);
    report::write_text(out, all, {}, {});
    report::write_json(out, all, {}, 10);
    report::write_folded(out, all, analysis::StackMetric::allocations);
    report::write_diff_text(out, diff(all, all, analysis::StackMetric::peak), {});
  } catch (const capture::Error&) {
    out.str("");
  }
  std::filesystem::remove(paths[0]);
  if (out.str().find('\x1b') != std::string::npos) std::abort();
  return 0;
}
