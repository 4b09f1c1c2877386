#include "analysis/retention/site_path.h"

#include "base/text.h"

namespace unpin {

std::string path_of(const Location& site) {
  // Python keeps a byte that it could not decode as one of these surrogates.
  constexpr char32_t kFirstByte = 0xDC80, kLastByte = 0xDCFF;
  std::string path;
  for (std::string_view rest = site.file; !rest.empty();) {
    const auto escape = leading_escape(rest);
    if (!escape || escape->code_point == 0) {
      path += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    const auto [code, length] = *escape;
    if (code >= kFirstByte && code <= kLastByte) {
      path += static_cast<char>(code & 0xFFU);
    } else {
      append_utf8(path, code);
    }
    rest.remove_prefix(length);
  }
  return path;
}

}  // namespace unpin
