#include "snapshot/file/step_files.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "base/text.h"

namespace unpin {

namespace fs = std::filesystem;

std::optional<uint64_t> step_in(std::string_view path) {
  std::string name(file_name(path));
  if (!name.ends_with(".unpin")) return std::nullopt;
  name.resize(ProcessName::found_in(name) ? name.find('.') : name.rfind('.'));
  absl::string_view digits = name;
  uint64_t step = 0;
  if (absl::ConsumePrefix(&digits, "step-") && absl::SimpleAtoi(digits, &step)) return step;
  return std::nullopt;
}

std::string step_file_name(uint64_t step) { return fmt::format("step-{:04}.unpin", step); }

std::vector<StepFile> step_files_in(const std::string& folder) {
  std::vector<StepFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const std::optional<uint64_t> step = step_in(entry->path().native()))
      files.push_back({*step, entry->path()});
  }
  std::ranges::sort(files, {}, &StepFile::step);
  return files;
}

Result<std::vector<StepFile>> series_of(std::span<const std::string> paths) {
  std::vector<StepFile> files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (!fs::is_directory(path, ignored)) {
      files.push_back({files.size() + 1, path});
      continue;
    }
    const std::vector<StepFile> inside = step_files_in(path);
    if (inside.empty()) {
      return fail(fmt::format("The folder {} has no file named like {}.", path, step_file_name(1)),
                  "Give a folder that --save wrote, or the snapshots one by one.");
    }
    const auto other = std::ranges::find_if(inside, [&](const StepFile& file) {
      return ProcessName::found_in(file.path) != ProcessName::found_in(inside.front().path);
    });
    if (other != inside.end()) {
      const ProcessName one = *ProcessName::found_in(
          ProcessName::found_in(other->path) ? other->path : inside.front().path);
      return fail(fmt::format("The folder {} has the steps of several ranks.", path),
                  fmt::format("Use `unpin merge {}`, or give one rank's files: {}", path,
                              one.put_in(fs::path(path) / "step-*.unpin")));
    }
    for (const StepFile& file : inside) files.push_back({files.size() + 1, file.path});
  }
  std::vector<StepFile> numbered;
  for (const StepFile& file : files) {
    const std::optional<uint64_t> step = step_in(file.path);
    if (!step || fs::path(file.path).parent_path() != fs::path(files.front().path).parent_path())
      return files;
    numbered.push_back({*step, file.path});
  }
  std::ranges::sort(numbered, {}, &StepFile::step);
  return std::ranges::adjacent_find(numbered, {}, &StepFile::step) == numbered.end() ? numbered
                                                                                     : files;
}

}  // namespace unpin
