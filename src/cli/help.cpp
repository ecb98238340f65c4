#include "cli/help.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/text/wrap.hpp"

namespace memtally::cli {
namespace {

constexpr size_t kHelpWidth = 100;

/// A term, and its explanation from `column` on.
std::string entry(const std::string& term, std::string help, const std::vector<std::string>& choices,
                  size_t column) {
  if (!choices.empty()) help += fmt::format(": {}", fmt::join(choices, ", "));
  std::string text = fmt::format("  {:{}} ", term, column - 3);
  const std::vector<std::string> lines = report::wrapped(help, kHelpWidth - column);
  return text + fmt::format("{}\n", fmt::join(lines, "\n" + std::string(column, ' ')));
}

std::string examples_text(const std::vector<Example>& examples) {
  std::string text = "\nExamples:\n";
  for (const Example& example : examples)
    text += fmt::format("  # {}\n  {}\n", example.purpose, example.line);
  return text;
}

std::string operand_text(const Operand& operand) {
  if (operand.count == Operand::Count::program) return fmt::format("-- {} [ARGS...]", operand.name);
  return operand.count == Operand::Count::many ? operand.name + "..." : operand.name;
}

}  // namespace

std::string general_help() {
  std::string text =
      "memtally accounts for the memory and device time of a program.\n\n"
      "Usage: memtally COMMAND [OPTIONS] ...\n\nCommands:\n";
  for (const Command& command : commands()) text += entry(command.name, command.summary, {}, 15);
  return text +
         examples_text({{"Record a program", "memtally run -o train.db -- python train.py"},
                        {"See who owns its memory", "memtally report train.db"}}) +
         "\nmemtally COMMAND --help explains a command, and memtally --version prints the version.\n";
}

std::string command_help(const Command& command) {
  constexpr size_t kColumn = 30;
  std::string text = fmt::format("{}.\n\nUsage: memtally {}{}", command.summary, command.name,
                                 command.options.empty() ? "" : " [OPTIONS]");
  for (const Operand& operand : command.operands) text += " " + operand_text(operand);
  text += "\n\n";
  for (const Operand& operand : command.operands)
    text += entry(operand.name, operand.help, operand.choices, kColumn);
  text += "\nOptions:\n";
  for (const Option& option : command.options) {
    const std::string letter = option.letter != 0 ? fmt::format("-{}, ", option.letter) : "";
    text += entry(fmt::format("{}{} {}", letter, option.name, option.value), option.help, option.choices,
                  kColumn);
  }
  return text + entry("-h, --help", "Show this help", {}, kColumn) + examples_text(command.examples);
}

}  // namespace memtally::cli
