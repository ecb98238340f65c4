#include "cli/output.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include "capture/sqlite/reader.hpp"
#include "cli/command.hpp"
#include "cli/size.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

/// Output holds command lines and paths, so its file is private, as a capture is. A device, a pipe or a file
/// that the caller has opened for us, such as /dev/stdout, keeps its mode.
bool open_private(std::filebuf& file, const std::string& name) {
  const mode_t mask = umask(0177);
  const bool is_open = file.open(name, std::ios::out | std::ios::binary) != nullptr;
  umask(mask);
  if (!is_open) return false;
  const bool is_descriptor = name == "/dev/stdout" || name == "/dev/stderr" || name.starts_with("/dev/fd/") ||
                             name.starts_with("/proc/");
  struct stat about {};
  if (is_descriptor || stat(name.c_str(), &about) != 0 || !S_ISREG(about.st_mode)) return true;
  if ((about.st_mode & 0077) != 0 && chmod(name.c_str(), 0600) != 0) {
    std::cerr << fmt::format("memtally: warning: others may read {}, whose mode cannot be changed: {}\n",
                             report::printable(name), std::strerror(errno));
  }
  return true;
}

}  // namespace

void write_output(const std::optional<std::string>& path, const std::function<void(std::ostream&)>& write) {
  const std::string name = path.value_or("-");
  const bool to_file = name != "-";
  if (to_file && capture::is_capture(name)) {
    throw UsageError(
        fmt::format("{} is a capture, and would be lost; name another file for the output", name));
  }
  // The command's status must still get out. Not done in main, since `run` would hand it on to the program.
  std::signal(SIGPIPE, SIG_IGN);
  std::filebuf file;
  std::ostream out(to_file ? &file : std::cout.rdbuf());
  try {
    out.exceptions(std::ios::badbit | std::ios::failbit);
    if (to_file && !open_private(file, name)) out.setstate(std::ios::failbit);
    write(out);
    out.flush();
  } catch (const std::ios::failure&) {
    if (errno == EPIPE) return;
    throw UsageError(fmt::format("cannot write {}: {}; send the output somewhere else",
                                 to_file ? name : "to standard output", std::strerror(errno)));
  }
}

report::Style terminal_style() {
  constexpr size_t kNarrowestTerminal = 40;
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value != nullptr ? value : "");
  };
  report::Style style;
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
    style.colour = variable("NO_COLOR").empty() && variable("TERM") != "dumb";
    if (size.ws_col > 0) style.width = size.ws_col;
  }
  style.width = std::max(parse_count(variable("COLUMNS")).value_or(style.width), kNarrowestTerminal);
  return style;
}

}  // namespace memtally::cli
