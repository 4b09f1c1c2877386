#include "report/source_excerpt.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <utility>

#include "analysis/retention/site_path.h"
#include "base/file.h"
#include "base/source_text.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr uint32_t kNeighbours = 2;
constexpr off_t kLargestSource = off_t{8} << 20U;
constexpr size_t kLongestSourceLine = 200;

}  // namespace

Result<std::vector<SourceLine>> source_around(const Location& site, uint64_t captured_at) {
  // A snapshot may come from someone else, and must not get just any file copied into a report. A
  // relative name is from the target's folder, which is not known.
  if (!site.file.ends_with(".py") || !site.file.starts_with('/'))
    return fail("The source is shown only for a .py file with a full path.", "");
  const std::string path = path_of(site);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return fail("This file was not found where the report was written.", "");
  if (status.st_size > kLargestSource) return fail("This file is too large to show.", "");
  if (std::cmp_greater(status.st_mtime, captured_at))
    return fail("This file has changed since the snapshot was taken.", "");

  std::vector<SourceLine> lines;
  const std::string source = decode_python_source(read_or_empty(path));
  uint32_t number = 0;
  for (const auto line : absl::StrSplit(absl::StripSuffix(source, "\n"), '\n')) {
    if (++number > site.line + kNeighbours) break;
    if (number + kNeighbours < site.line) continue;
    lines.push_back({number, shorten(printable(absl::StrReplaceAll(line, {{"\t", "    "}})),
                                     kLongestSourceLine)});
  }
  if (source.empty() || number < site.line) return fail("That line could not be read.", "");
  return lines;
}

}  // namespace unpin
