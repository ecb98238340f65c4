// memtally completion: a script for the shell, made from the commands' definitions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/stacks/names.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"

namespace memtally::cli {
namespace {

bool takes_path(const Option& option) {
  return option.value == "FILE" || option.value == "OUT" || option.value == "OLD";
}

bool runs_program(const Command& command) {
  return !command.operands.empty() && command.operands.back().count == Operand::Count::program;
}

std::vector<std::string> operand_choices(const Command& command) {
  return command.operands.empty() ? std::vector<std::string>() : command.operands[0].choices;
}

/// The branch of a `case` that sets `words`. Where nothing matches, bash goes on to file names.
std::string bash_branch(const Command& command) {
  std::string text = fmt::format("    {})\n      case $previous in\n", command.name);
  std::vector<std::string> names = {"--help"};
  for (const Option& option : command.options) {
    names.push_back(option.name);
    if (option.value.empty()) continue;
    text += fmt::format("        {}{}) words='{}' ;;\n", option.name,
                        option.letter != 0 ? fmt::format(" | -{}", option.letter) : "",
                        fmt::join(option.choices, " "));
  }
  if (runs_program(command)) text += "        --) words=$(compgen -c -- \"$current\") ;;\n";
  return text +
         fmt::format(
             "        *) if [[ $current == -* ]]; then words='{}'; else words='{}'; fi ;;\n      esac ;;\n",
             fmt::join(names, " "), fmt::join(operand_choices(command), " "));
}

std::string bash_script() {
  std::vector<std::string> names = {"--help", "--version"};
  std::string branches;
  for (const Command& command : commands()) {
    names.push_back(command.name);
    branches += bash_branch(command);
  }
  return fmt::format(R"sh(_memtally() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words=
  # bash splits --option=value into three words.
  if [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if [[ $current == = ]]; then current=; fi
  if ((COMP_CWORD == 1)) || [[ $COMP_CWORD == 2 && $previous == help ]]; then
    words='{}'
  elif [[ " ${{COMP_WORDS[*]:0:$((COMP_CWORD - 1))}} " != *" -- "* ]]; then
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current" || true))
}}
complete -o default -F _memtally memtally
)sh",
                     fmt::join(names, " "), branches);
}

std::string fish_script() {
  std::string text;
  for (const Command& command : commands()) {
    text += fmt::format("complete -c memtally -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                        analysis::shell_word(command.summary));
    const std::string start =
        fmt::format("complete -c memtally -n '__fish_seen_subcommand_from {}'", command.name);
    if (const auto choices = operand_choices(command); !choices.empty()) {
      text += fmt::format("{} -f -a '{}'\n", start, fmt::join(choices, " "));
    }
    for (const Option& option : command.options) {
      text += fmt::format("{} -l {} -d {}", start, option.name.substr(2), analysis::shell_word(option.help));
      if (option.letter != 0) text += fmt::format(" -s {}", option.letter);
      if (!option.value.empty())
        text += takes_path(option) ? " -r" : fmt::format(" -x -a '{}'", fmt::join(option.choices, " "));
      text += '\n';
    }
  }
  return text;
}

int print_completion(const Arguments& arguments) {
  const std::string& shell = arguments.operands[0];
  write_output({}, [&](std::ostream& out) {
    if (shell == "zsh") out << "autoload -Uz bashcompinit && bashcompinit\n";
    out << (shell == "fish" ? fish_script() : bash_script());
  });
  return 0;
}

const Registered kCompletion({
    .name = "completion",
    .summary = "Print a script that completes memtally's commands in a shell",
    .position = 90,
    .operands = {{.name = "SHELL", .help = "Which shell", .choices = {"bash", "zsh", "fish"}}},
    .examples = {{"In ~/.bashrc", "source <(memtally completion bash)"},
                 {"In ~/.zshrc, after compinit", "source <(memtally completion zsh)"},
                 {"For fish, once", "memtally completion fish > ~/.config/fish/completions/memtally.fish"}},
    .run = print_completion,
});

}  // namespace
}  // namespace memtally::cli
