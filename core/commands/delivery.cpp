#include "commands/delivery.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "capture/capture.h"
#include "formats/snapshot_file.h"

namespace unpin {

Result<Snapshot> open_source(const Request& request, Host& host) {
  if (!request.file.empty()) return load_snapshot(request.file, host.progress());
  const Result<std::unique_ptr<Target>> target = host.open_process(request.pid);
  if (!target) return fail(target.error());
  return capture(**target, host.progress());
}

Result<> check_output(const Request& request) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status status = fs::status(request.output, ignored);
  if (request.output.empty() || fs::is_other(status)) return {};
  const fs::path folder = fs::absolute(request.output, ignored).parent_path();
  if (!fs::is_directory(status) && ::access(folder.c_str(), W_OK) == 0) return {};
  return fail(fmt::format("Cannot write {}: {}.", request.output,
                          describe_errno(fs::is_directory(status) ? EISDIR : errno)),
              "Give --output a file in a folder that you can write to.");
}

}  // namespace unpin
