#pragma once

#include <string>
#include <vector>

// The command line as data, for help, the manual page and the shells' completions.
namespace unpin {

struct OptionSyntax {
  std::vector<std::string> flags;  // with their dashes, the long one last
  std::string value;               // such as FILE; empty for a switch
  std::string help;
  std::vector<std::string> choices;
};

struct VerbSyntax {
  enum class Operands : bool { Files, Command };

  std::string name;
  std::string summary;
  std::string usage;  // what follows the name
  std::string details;
  std::vector<OptionSyntax> options;
  std::vector<std::string> choices;  // for the operand, in place of `operands`
  Operands operands = Operands::Files;
};

}  // namespace unpin
