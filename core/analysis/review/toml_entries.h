#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace unpin {

/// One `[[table]]` of a TOML file.
struct TomlEntry {
  uint32_t line = 0;
  std::map<std::string, std::string, std::less<>> fields;

  /// Empty if it is not there.
  std::string operator[](std::string_view key) const;
};

/// Reads a file that has only `[[table]]` entries, with only these keys, whose values are strings.
/// A value comes on one line, with single spaces. Errors begin with `file` and the line.
Result<std::vector<TomlEntry>> read_toml_entries(std::string_view text, std::string_view file,
                                                 std::string_view table,
                                                 std::span<const std::string_view> keys);

}  // namespace unpin
