#include "commands/verbs/job_files.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

Result<std::vector<std::string>> files_in(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string path = entry->path();
    if (path.ends_with(".unpin") || (path.ends_with(".json") && ProcessName::found_in(path)))
      files.push_back(path);
  }
  if (error || files.empty()) {
    return fail(
        error ? fmt::format("Cannot read {}: {}.", folder, describe_errno(error.value()))
              : fmt::format("The folder {} has no snapshot or JSON report of a rank.", folder),
        "Give the folder of --save, or the files that the ranks wrote.");
  }
  std::ranges::sort(files);
  return files;
}

class Gatherer {
 public:
  void add(const std::string& path) {
    std::error_code error;
    const fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
    if (!seen_.insert(error ? path : real.native()).second) return;
    const std::optional<ProcessName> name = ProcessName::found_in(path);
    const std::optional<uint64_t> step = step_in(path);
    const std::string folder = folder_of(path);
    MemberFiles& files = name ? named(*name, step ? folder : "") : unnamed(step ? folder : path);
    if (step) {
      files.steps.push_back({*step, path});
    } else if (file_name(path).starts_with("oom-") && path.ends_with(".unpin")) {
      files.out_of_memory.push_back(path);
    } else {
      (looks_like_snapshot(path) ? files.snapshots : files.reports).push_back(path);
    }
  }

  std::vector<MemberFiles> finish() && {
    for (MemberFiles& files : members_) std::ranges::stable_sort(files.steps, {}, &StepFile::step);
    std::ranges::stable_sort(members_, {}, [](const MemberFiles& files) {
      return std::tuple(!files.member.is_rank(), !files.member.name, files.member.name);
    });
    return std::move(members_);
  }

 private:
  /// As it was first spelt.
  std::string folder_of(const std::string& path) {
    const fs::path parent = fs::path(path).parent_path();
    const std::string typed = parent.empty() ? "." : parent.lexically_normal().native();
    std::error_code error;
    const fs::path real = fs::canonical(typed, error);
    return error ? typed : spellings_.try_emplace(real, typed).first->second;
  }

  /// Steps of one rank in two folders are of two runs.
  MemberFiles& named(const ProcessName& name, const std::string& folder) {
    auto [entry, last] = by_name_.equal_range(name);
    for (; entry != last; ++entry) {
      MemberFiles& files = members_[entry->second];
      if (files.member.path.empty()) files.member.path = folder;
      if (folder.empty() || files.member.path == folder) return files;
    }
    by_name_.emplace(name, members_.size());
    return members_.emplace_back(MemberFiles{{name, folder}});
  }

  MemberFiles& unnamed(const std::string& path) {
    const auto [entry, is_new] = by_path_.try_emplace(path, members_.size());
    if (is_new) members_.push_back({{.path = path}});
    return members_[entry->second];
  }

  static bool looks_like_snapshot(const std::string& path) {
    std::error_code ignored;
    std::string start;
    return path.ends_with(".unpin") ||
           (fs::is_regular_file(path, ignored) &&
            File::open_for_reading(path).read_into(start, 6) && start.ends_with("UNPIN"));
  }

  std::vector<MemberFiles> members_;
  std::multimap<ProcessName, size_t> by_name_;
  std::map<std::string, size_t> by_path_;
  std::map<fs::path, std::string> spellings_;
  std::set<std::string> seen_;
};

}  // namespace

std::vector<std::string> MemberFiles::all() const {
  std::vector<std::string> paths(steps.size());
  std::ranges::transform(steps, paths.begin(), &StepFile::path);
  for (const std::vector<std::string>* more : {&snapshots, &out_of_memory, &reports})
    paths.insert(paths.end(), more->begin(), more->end());
  return paths;
}

JobFiles gather_job_files(std::span<const std::string> paths) {
  JobFiles job;
  Gatherer gatherer;
  for (const std::string& path : paths) {
    std::error_code ignored;
    const Result<std::vector<std::string>> files =
        fs::is_directory(path, ignored) ? files_in(path) : std::vector{path};
    if (!files) {
      job.unreadable.push_back({path, files.error()});
      continue;
    }
    for (const std::string& file : *files) gatherer.add(file);
  }
  job.members = std::move(gatherer).finish();
  return job;
}

}  // namespace unpin
