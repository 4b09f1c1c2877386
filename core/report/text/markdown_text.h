#pragma once

#include <string>
#include <string_view>

// Ways to put a name from the target into Markdown, so that it cannot act as markup.
namespace unpin::markdown {

/// For one line of prose, or a table's cell.
std::string escaped(std::string_view text);

std::string code(std::string_view text);

/// `lines` ends with a line break.
std::string code_block(std::string_view language, std::string_view lines);

}  // namespace unpin::markdown
