#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The code of a notebook's cell has the cell's prompt for its file, as in IPython's tracebacks.
namespace unpin {

inline std::string cell_file(uint32_t number) { return "In[" + std::to_string(number) + "]"; }

/// 4 for "In[4]", and nothing for the name of a file.
inline std::optional<uint32_t> cell_number(std::string_view file) {
  constexpr std::string_view kStart = "In[";
  if (!file.starts_with(kStart) || !file.ends_with(']')) return std::nullopt;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(&file[kStart.size()], &file.back(), number);
  return error == std::errc() && end == &file.back() ? std::optional(number) : std::nullopt;
}

/// Whether IPython may have put a cell's result in a global of this name: `_`, `__` or `_12`.
inline bool is_name_for_output(std::string_view name) {
  return name == "_" || name == "__" || name == "___" ||
         (name.starts_with('_') && name.find_first_not_of("0123456789", 1) == name.npos);
}

}  // namespace unpin
