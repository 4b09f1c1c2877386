#include "commands/environment.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "commands/delivery.h"
#include "launch/rank.h"

namespace unpin {
namespace {

/// What takes no other name: a stream, or a folder, which the verb will refuse.
bool is_no_plain_file(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/") || path.ends_with('/') || is_other(status) ||
         is_directory(status);
}

}  // namespace

Result<Request> add_suppressions(Request request) {
  const char* listed = std::getenv("UNPIN_SUPPRESSIONS");
  if (request.suppression_files.empty() && listed != nullptr)
    request.suppression_files = absl::StrSplit(listed, ':', absl::SkipEmpty());
  for (const std::string& path : request.suppression_files) {
    Result<std::vector<Suppression>> entries = read_suppressions(path);
    if (!entries) return fail(entries.error());
    if (const Result<> spared = check_output_spares(request, path); !spared)
      return fail(spared.error());
    std::ranges::move(*entries, std::back_inserter(request.suppressions));
  }
  return request;
}

Result<Request> add_rank(Request request, Host& host) {
  if (!request.file.empty() || !request.core.empty()) return request;
  if (const Result<> sound = check_own_rank(own_environment()); !sound) return fail(sound.error());
  request.rank = rank_in(own_environment());
  if (request.rank && !request.output.empty() && !is_no_plain_file(request.output) &&
      ProcessName::found_in(request.output) != request.rank) {
    request.output = request.rank->put_in(request.output);
    host.remark(fmt::format("This is {} of a job, so the output is {}.", request.rank->describe(),
                            printable(request.output)));
  }
  return request;
}

}  // namespace unpin
