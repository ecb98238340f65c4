#include "cli/output.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>

#include "capture/reader.hpp"
#include "cli/command.hpp"
#include "cli/size.hpp"

namespace memtally::cli {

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
    if (to_file && file.open(name, std::ios::out | std::ios::binary) == nullptr)
      out.setstate(std::ios::failbit);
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
