// Parses the command line by the commands' definitions and runs one. The only file that knows CLI11.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdlib>
#include <filesystem>

#include "cli/command.hpp"
#include "cli/help.hpp"
#include "cli/output.hpp"
#include "cli/size.hpp"
#include "report/printable.hpp"

namespace memtally::cli {
namespace {

using Words = std::vector<std::string>;

bool takes_value(const Command& command, const std::string& word) {
  return std::ranges::any_of(command.options, [&](const Option& option) {
    return !option.value.empty() && (word == option.name || word == std::string{'-', option.letter});
  });
}

/// Moves a program and its arguments out of `words`. CLI11 would read their options, and expand "[a,b]".
Words take_program(const Command& command, Words& words) {
  auto first = words.begin();
  while (first != words.end() && first->starts_with('-') && *first != "--") {
    first += takes_value(command, *first) && first + 1 != words.end() && first[1] != "--" ? 2 : 1;
  }
  Words program(first + (first != words.end() && *first == "--" ? 1 : 0), words.end());
  words.erase(first, words.end());
  return program;
}

std::string chosen(const std::string& name, const std::string& value, const Words& choices) {
  std::string choice = CLI::detail::to_lower(CLI::detail::trim_copy(value));
  std::ranges::replace(choice, '_', '-');
  if (std::ranges::count(choices, choice) > 0) return choice;
  throw UsageError(
      fmt::format("{}: '{}' is not known; choose from {}", name, value, fmt::join(choices, ", ")));
}

void check_operands(const Command& command, Words& words) {
  const auto& wanted = command.operands;
  if (words.size() < wanted.size()) throw CLI::RequiredError(wanted[words.size()].name);
  if (words.size() > wanted.size() && (wanted.empty() || wanted.back().count == Operand::Count::one)) {
    throw CLI::ValidationError(fmt::format("'{}' is one argument too many", words[wanted.size()]));
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i].choices.empty()) words[i] = chosen(wanted[i].name, words[i], wanted[i].choices);
  }
}

/// "--max-peak 2 GiB" must not pass for two bytes and a file.
void refuse_split_sizes(const Command& command, const Words& words) {
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    const std::string joined = words[i + 1] + words[i + 2];
    if (takes_value(command, words[i]) && parse_size("1" + words[i + 2]) && parse_size(joined) &&
        !parse_count(words[i + 2]) && !std::filesystem::exists(words[i + 2])) {
      throw UsageError(fmt::format("{}: write the size as one word, '{}'", words[i], joined));
    }
  }
}

/// Throws CLI::CallForHelp for --help.
Arguments parse_arguments(const Command& command, Words words) {
  Arguments arguments;
  CLI::App app;
  if (!command.operands.empty() && command.operands.back().count == Operand::Count::program) {
    arguments.operands = take_program(command, words);
  } else {
    app.add_option("operands", arguments.operands);
  }
  for (const Option& option : command.options) {
    const std::string names =
        option.letter != 0 ? fmt::format("-{},{}", option.letter, option.name) : option.name;
    CLI::Option* added =
        option.value.empty() ? app.add_flag(names)->disable_flag_override() : app.add_option(names);
    if (!option.value.empty()) added->type_name(option.value);
    if (option.repeats) added->take_all();
  }
  refuse_split_sizes(command, words);
  std::ranges::reverse(words);
  app.parse(words);
  for (const Option& option : command.options) {
    for (const std::string& value : app[option.name]->results()) {
      arguments.options[option.name].push_back(
          option.choices.empty() ? value : chosen(option.name, value, option.choices));
    }
  }
  check_operands(command, arguments.operands);
  return arguments;
}

const Command& find_command(const std::string& name) {
  Words names;
  for (const Command& command : commands()) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  throw UsageError(fmt::format("'{0}' is not a command; choose from {1}, or record it: memtally run -- {0}",
                               name, fmt::join(names, ", ")));
}

int print(const std::string& text) {
  write_output({}, [&](std::ostream& out) { out << text; });
  return 0;
}

int dispatch(const Words& words) {
  const Command* command = nullptr;
  std::string failure;
  try {
    if (words.empty()) {
      std::cerr << general_help();
      return kWrongCall;
    }
    const std::string& first = words[0];
    if (first == "--version" || first == "-V") return print("memtally " MEMTALLY_VERSION "\n");
    if (first == "--help" || first == "-h" || first == "help") {
      return print(words.size() > 1 ? command_help(find_command(words[1])) : general_help());
    }
    command = &find_command(first);
    try {
      return command->run(parse_arguments(*command, {words.begin() + 1, words.end()}));
    } catch (const CLI::CallForHelp&) {
      return print(command_help(*command));
    }
  } catch (const CLI::Error& error) {
    failure = fmt::format("{}; see memtally {} --help", error.what(), words[0]);
  } catch (const std::bad_alloc&) {
    failure = "out of memory; allow memtally more, or give it fewer captures";
  } catch (const std::exception& error) {
    failure = error.what();
  }
  std::cerr << "memtally: " + report::printable(failure) + "\n";
  return command != nullptr ? command->failure_status : kWrongCall;
}

}  // namespace
}  // namespace memtally::cli

int main(int argc, char** argv) {
  const int status = memtally::cli::dispatch({argv + 1, argv + argc});
  // The Python module asks for this, since a process that ignores SIGCHLD or reaps all children gets no
  // status.
  if (std::getenv("MEMTALLY_SAY_STATUS") != nullptr) std::cerr << '\0' << status;
  return status;
}
