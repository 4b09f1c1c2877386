#pragma once

#include <span>
#include <string>

#include "commands/cli/syntax.h"

// Each script works both from its shell's folder of completions and when it is sourced.
namespace unpin {

std::string bash_completion(std::span<const VerbSyntax> verbs);
std::string zsh_completion(std::span<const VerbSyntax> verbs);
std::string fish_completion(std::span<const VerbSyntax> verbs);

}  // namespace unpin
