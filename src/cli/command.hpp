// A command as plain data, from which parsing, help and shell completion all follow.
//
// To add one, add a file that defines it; nothing else needs to change:
//
//   const Registered kHello({.name = "hello", .summary = "Greet", .run = say_hello});
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace memtally::cli {

constexpr int kBrokenBudget = 1;
constexpr int kWrongCall = 2;

/// Like any exception that leaves a command, it is printed as one line, which names the cause and the remedy.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Option {
  std::string name;   ///< "--output"
  std::string value;  ///< "FILE"; empty for a flag.
  std::string help;
  char letter = 0;                   ///< 'o', for "-o".
  std::vector<std::string> choices;  ///< If not empty, the only values; they match in any letter case.
  bool repeats = false;
};

struct Operand {
  enum class Count : uint8_t {
    one,
    many,     ///< One or more.
    program,  ///< A program and its arguments, untouched: all from `--` or the first word that is no option.
  };
  std::string name;
  std::string help;
  Count count = Count::one;
  std::vector<std::string> choices;
};

/// What the user typed. Options go by their long names. The typed getters throw UsageError.
struct Arguments {
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>> options;

  bool has(const std::string& option) const { return options.contains(option); }
  std::vector<std::string> all(const std::string& option) const;
  std::optional<std::string> text(const std::string& option) const;
  std::optional<uint64_t> size(const std::string& option) const;   ///< In bytes: see parse_size.
  std::optional<uint64_t> count(const std::string& option) const;  ///< A whole number.
  std::optional<double> seconds(const std::string& option) const;  ///< "2", "0.5s", "250 ms", "1min".
  std::optional<double> share(const std::string& option) const;    ///< "5%" gives 0.05.
};

struct Example {
  std::string purpose;
  std::string line;
};

struct Command {
  std::string name;
  std::string summary;
  int position = 0;  ///< In the list of commands: `run` is 0, `report` 10.
  std::vector<Operand> operands;
  std::vector<Option> options;
  std::vector<Example> examples;
  int failure_status = kWrongCall;  ///< For a wrong call, and for an exception.
  int (*run)(const Arguments&) = nullptr;
};

struct Registered {
  explicit Registered(Command command);
};

/// In the order of their positions.
const std::vector<Command>& commands();

}  // namespace memtally::cli
