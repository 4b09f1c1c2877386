#include <fmt/format.h>

#include "analysis/diagnosis/taken_counts.h"
#include "analysis/fixes/wording.h"
#include "base/text.h"

namespace unpin::advice {
namespace {

/// "ufunc_reduce in _multiarray_umath.so (numpy 2.3.1)".
std::string describe_taker(const Snapshot& snapshot, const NativeOrigin& origin) {
  std::string text = (origin.function.empty() ? "" : origin.function + " in ") + origin.library;
  const std::string package(package_of_origin(origin));
  if (package.empty()) return text;
  const auto version = snapshot.process.packages.find(package);
  return fmt::format("{} ({}{})", text, package,
                     version == snapshot.process.packages.end() ? "" : " " + version->second);
}

}  // namespace

std::string release_taken_count(const Snapshot& snapshot, const Finding& finding) {
  const Location& call = finding.fixes.front().calls.front();
  const bool are_many = finding.instances > 1;
  const bool is_installed = finding.origin && !package_of_origin(*finding.origin).empty();
  return fmt::format(
      "During the call at {}:{}, {} takes a reference to {} {} and never releases it. {} Python "
      "code cannot free {}.",
      file_name(call.file), call.line,
      finding.origin ? describe_taker(snapshot, *finding.origin) : "native code",
      are_many ? "each" : "this", class_name(snapshot, finding.traces.front().start),
      is_installed ? "Try a later release, or report the missing Py_DECREF to its authors."
                   : "Add the missing Py_DECREF there or in what it calls, on its error paths too.",
      are_many ? "them" : "it");
}

}  // namespace unpin::advice
