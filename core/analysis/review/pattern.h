#pragma once

#include <string>

namespace unpin {

/// Matches a whole label or path. `*` stands for any text, except in `[*]`, which labels have.
class Pattern {
 public:
  explicit Pattern(std::string_view text);

  bool matches(const std::string& text) const;

 private:
  std::string glob_;
};

}  // namespace unpin
