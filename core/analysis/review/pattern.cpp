#include "analysis/review/pattern.h"

#include <absl/strings/str_replace.h>
#include <fnmatch.h>
#include "base/text.h"

namespace unpin {

Pattern::Pattern(std::string_view text)
    : glob_(absl::StrReplaceAll(
          normalised(std::string(text)),
          {{"[*]", R"(\[\*])"}, {"[", R"(\[)"}, {"?", R"(\?)"}, {"\\", R"(\\)"}})) {}

bool Pattern::matches(const std::string& text) const {
  return ::fnmatch(glob_.c_str(), normalised(text).c_str(), 0) == 0;
}

}  // namespace unpin
