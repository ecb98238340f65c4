#include "collect/launch/program.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <filesystem>

namespace memtally::collect {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

[[noreturn]] void exec_when_released(Channel supervisor, const std::string& path,
                                     const std::vector<std::string>& command, const Variables& variables,
                                     const BlockedSignals& signals) {
  if (!supervisor.receive(-1)) _exit(0);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  signals.restore_in_child();
  execvp(path.c_str(), arguments.data());
  const int error = errno;
  supervisor.send_value(error);
  _exit(kCannotRun);
}

}  // namespace

std::string find_program(const std::string& name) {
  namespace fs = std::filesystem;
  const bool is_path = name.find('/') != std::string::npos;
  std::vector<std::string> candidates;
  if (is_path) {
    candidates.push_back(name);
  } else if (!name.empty()) {
    const char* search = std::getenv("PATH");
    for (const absl::string_view folder : absl::StrSplit(search ? search : "/bin:/usr/bin", ':')) {
      candidates.push_back((folder.empty() ? "." : std::string(folder)) + "/" + name);
    }
  }

  std::error_code error;
  std::string refusal;
  for (const std::string& path : candidates) {
    if (fs::is_directory(path, error)) {
      if (is_path) refusal = "it is a directory";
    } else if (access(path.c_str(), X_OK) == 0) {
      return path;
    } else if (refusal.empty() && fs::exists(path, error)) {
      refusal = fmt::format("it is not executable; try chmod +x {}, or name its interpreter first", path);
    }
  }
  if (!refusal.empty()) throw LaunchError(fmt::format("cannot run {}: {}", name, refusal), kCannotRun);
  if (is_path) throw LaunchError(fmt::format("cannot run {}: no such file; check the path", name), kNotFound);
  const std::string remedy =
      fs::is_regular_file(name, error) ? "did you mean ./" + name + "?" : "check its name, or give its path";
  throw LaunchError(fmt::format("cannot run '{}': it is not on PATH; {}", name, remedy), kNotFound);
}

HeldProgram::HeldProgram(const std::string& path, const std::vector<std::string>& command,
                         const Variables& variables, const BlockedSignals& signals)
    : name_(command.front()) {
  pid_ = channel_.fork(
      [&](Channel far_end) { exec_when_released(std::move(far_end), path, command, variables, signals); });
}

HeldProgram::~HeldProgram() {
  if (is_running_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void HeldProgram::release() {
  channel_.send("go");
  // A successful exec closes the other end.
  const int error = channel_.receive_value<int>(-1).value_or(0);
  is_running_ = error == 0;
  if (is_running_) return;
  if (error == ENOENT) {
    throw LaunchError(
        fmt::format("cannot run {}: its interpreter is missing; check its #! line, also for a CRLF ending",
                    name_),
        kNotFound);
  }
  throw LaunchError(fmt::format("cannot run {}: {}", name_, std::strerror(error)), kCannotRun);
}

}  // namespace memtally::collect
