// The whole terminal, borrowed. It is put back on destruction, while the process is stopped, and before a
// signal ends the process.
#pragma once

#include <termios.h>

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

namespace memtally::cli {

class Screen {
 public:
  /// Standard input and output must be a terminal.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static size_t height();
  /// Replaces all that is shown. `footer` takes the last row.
  static void draw(const std::vector<std::string>& lines, const std::string& footer);

  /// Returns the keys that were pressed, arrows as h, j, k and l. It returns none when the time is up or the
  /// screen needs drawing again, and "q" when the terminal has gone.
  std::string wait(std::chrono::milliseconds time);

 private:
  void enter() const;
  void leave() const;
  void obey(int signal) const;

  termios settings_{};
  sigset_t old_mask_{};
  int signals_ = -1;
};

}  // namespace memtally::cli
