// The text of --help, made from the commands' definitions.
#pragma once

#include <string>

#include "cli/command.hpp"

namespace memtally::cli {

std::string general_help();
std::string command_help(const Command& command);

}  // namespace memtally::cli
