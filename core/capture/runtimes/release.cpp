#include "capture/runtimes/release.h"

#include <fmt/format.h>

#include <charconv>

#include "base/text.h"
#include "snapshot/snapshot.h"

namespace unpin {

Version::Version(python::HeapView& heap, std::string_view library, std::string_view module)
    : text_(library) {
  constexpr uint64_t kLongest = 40;
  const python::Values& values = heap.values();
  const std::string stated =
      printable(values.string(values.lookup(heap.globals_of(module), "__version__"), kLongest));
  if (stated.empty()) return;
  text_ += " " + stated;
  const char* end = stated.data() + stated.size();
  const char* dot = std::from_chars(stated.data(), end, release_.major).ptr;
  if (dot != end) std::from_chars(dot + 1, end, release_.minor);
}

void Version::record(ProcessInfo& process, Release oldest, Release newest) const {
  process.runtimes.push_back(text_);
  if (oldest <= release_ && release_ <= newest) return;
  process.warnings.push_back(fmt::format(
      "{} is outside the measured range, {}.{} to {}.{}; only what could be checked was read.",
      text_, oldest.major, oldest.minor, newest.major, newest.minor));
}

void Version::warn_of(ProcessInfo& process, uint64_t count, std::string_view things,
                      std::string_view consequence) const {
  if (count == 0) return;
  process.warnings.push_back(fmt::format("Some {} ({}) did not match any known layout of {}; {}.",
                                         things, format_count(count), text_, consequence));
}

}  // namespace unpin
