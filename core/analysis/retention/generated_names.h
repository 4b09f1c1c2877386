#pragma once

#include <string>
#include <string_view>

// Programs make names from an `id()` or a counter. One line of code is behind all such names.
namespace unpin {

/// With `<id>` for each number that looks like an object's address, in decimal or hexadecimal.
std::string without_addresses(std::string_view name);

/// "output_" for "output_12".
std::string without_digits(std::string_view name);

}  // namespace unpin
