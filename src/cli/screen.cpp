#include "cli/screen.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <system_error>

namespace memtally::cli {

Screen::Screen() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&handled, signal);
  signals_ = signalfd(-1, &handled, SFD_CLOEXEC);
  if (signals_ < 0) throw std::system_error(errno, std::generic_category(), "cannot watch for signals");
  sigprocmask(SIG_BLOCK, &handled, &old_mask_);
  tcgetattr(STDIN_FILENO, &settings_);
  enter();
}

Screen::~Screen() {
  leave();
  close(signals_);
  sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

void Screen::enter() const {
  termios keys = settings_;
  keys.c_lflag &= ~(ICANON | ECHO);
  keys.c_cc[VMIN] = 1;
  keys.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  // The alternate screen, without a cursor and without wrapping.
  std::cout << "\x1b[?1049h\x1b[?25l\x1b[?7l" << std::flush;
}

void Screen::leave() const {
  std::cout << "\x1b[?7h\x1b[?25h\x1b[?1049l" << std::flush;
  tcsetattr(STDIN_FILENO, TCSANOW, &settings_);
}

/// Lets the signal do what it would have done. If that was to stop the process, this returns once it goes on.
void Screen::obey(int signal) const {
  leave();
  sigset_t blocked;
  raise(signal);
  sigprocmask(SIG_SETMASK, &old_mask_, &blocked);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  enter();
}

size_t Screen::height() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

void Screen::draw(const std::vector<std::string>& lines, const std::string& footer) {
  std::string bytes;
  for (size_t row = 0, rows = height(); row < rows; ++row) {
    bytes += fmt::format("\x1b[{}H\x1b[K", row + 1);
    if (row + 1 == rows) {
      bytes += footer;
    } else if (row < lines.size()) {
      bytes += lines[row];
    }
  }
  std::cout << bytes << std::flush;
}

std::string Screen::wait(std::chrono::milliseconds time) {
  std::array<pollfd, 2> sources = {{{signals_, POLLIN}, {STDIN_FILENO, POLLIN}}};
  if (poll(sources.data(), sources.size(), static_cast<int>(time.count())) <= 0) return "";
  signalfd_siginfo signal{};
  if (sources[0].revents != 0 && read(signals_, &signal, sizeof signal) > 0) {
    if (signal.ssi_signo != SIGWINCH) obey(static_cast<int>(signal.ssi_signo));
    return "";
  }
  std::array<char, 256> keys{};
  const ssize_t count = read(STDIN_FILENO, keys.data(), keys.size());
  if (count <= 0) return "q";
  return absl::StrReplaceAll({keys.data(), static_cast<size_t>(count)},
                             {{"\x1b[A", "k"}, {"\x1b[B", "j"}, {"\x1b[C", "l"}, {"\x1b[D", "h"}});
}

}  // namespace memtally::cli
