#include "capture/dump/binaries.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "base/text.h"

namespace unpin::dump {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRemedy =
    "Give --sysroot a folder that holds the process's files at their paths, or --exe each file.";

/// A file that the process had mapped.
struct Image {
  std::optional<FirstPage> first_page;  // as the dump has it
  bool is_needed = false;               // some of it is not in the dump
  bool is_program = false;
};

struct Candidate {
  std::string path;
  FirstPage first_page;
};

std::map<std::string, Image> images_in(const Dump& dump) {
  std::map<std::string, Image> images;
  for (const Mapping& mapping : dump.mappings) {
    if (mapping.file.empty()) continue;
    Image& image = images[mapping.file];
    if (mapping.offset == 0 && !image.first_page)
      image.first_page = dump.first_page_at(mapping.range.start);
    image.is_needed |= dump.bytes_missing_from(mapping.range) != 0;
    image.is_program |= mapping.range.contains(dump.entry_point);
  }
  return images;
}

bool may_be_the_interpreter(std::string_view path, const Image& image) {
  const std::string_view name = file_name(path);
  return image.is_program || name.starts_with("libpython") ||
         (name.starts_with("python") && image.first_page && name.find(".so") == name.npos);
}

bool is_build_of(const Image& image, const FirstPage& page) {
  return image.first_page && image.first_page->is_same_build(page);
}

Result<std::vector<Candidate>> candidates_from(const Dump& dump, const BinarySearch& search,
                                               const std::map<std::string, Image>& images) {
  std::vector<Candidate> candidates;
  for (const std::string& path : search.files) {
    std::optional<FirstPage> page = first_page_of(path);
    if (!page) {
      return fail(fmt::format("{} is not a program or a library that can be read.", path),
                  "Give --exe the interpreter itself, not a script that starts it.");
    }
    const auto fits = [&](const auto& entry) {
      const auto& [name, image] = entry;
      return is_build_of(image, *page) || (image.is_program && !image.first_page);
    };
    if (std::ranges::none_of(images, fits)) {
      return fail(fmt::format("{} is not the build of any file that the process in {} had loaded.",
                              path, dump.name),
                  "Give --exe a copy of the very file, from the machine or the image that ran it.");
    }
    candidates.push_back({path, std::move(*page)});
  }
  for (const std::string& path : search.hints) {
    if (std::optional<FirstPage> page = first_page_of(path))
      candidates.push_back({path, std::move(*page)});
  }
  return candidates;
}

/// "a, b, c and 4 more".
std::string some_of(std::vector<std::string> names) {
  constexpr size_t kShown = 3;
  const size_t more = names.size() - std::min(names.size(), kShown);
  names.resize(names.size() - more);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more == 0 ? "" : fmt::format(" and {} more", more));
}

class Finder {
 public:
  Finder(const Dump& dump, const BinarySearch& search, std::vector<Candidate> candidates)
      : dump_(dump), search_(search), candidates_(std::move(candidates)) {}

  Result<> find(const std::string& name, const Image& image) {
    const auto given = std::ranges::find_if(
        candidates_, [&](const Candidate& each) { return is_build_of(image, each.first_page); });
    if (given != candidates_.end()) return use(name, given->path);
    const bool is_only_named = image.is_program && !image.first_page && !search_.files.empty();
    const std::string path = is_only_named ? search_.files.front() : under_sysroot(search_, name);
    const std::optional<FirstPage> page = first_page_of(path);
    if (page && is_build_of(image, *page)) return use(name, path);
    if (!image.is_needed) return {};
    if (page && !image.first_page) {
      unchecked_.emplace_back(file_name(name));
      return use(name, path);
    }
    if (may_be_the_interpreter(name, image)) {
      return fail(fmt::format("{} needs {}, which is {}.", dump_.name, path,
                              page ? "another build than the process had" : "not there"),
                  std::string(kRemedy));
    }
    // Any other file is data, which cannot point into the heap.
    if (image.first_page) (page ? changed_ : absent_).emplace_back(file_name(name));
    return {};
  }

  Binaries finish() && {
    const auto add = [&](const std::vector<std::string>& names, std::string_view what) {
      if (names.empty()) return;
      binaries_.gaps.push_back(
          {fmt::format("Some libraries {}: {}.", what, some_of(names)), std::string(kRemedy)});
    };
    add(changed_, "are another build here than the process had, so their types were not read");
    add(absent_, "of the process were not found, so their types were not read");
    add(unchecked_, "were used unchecked, as the dump lacks their headers");
    return std::move(binaries_);
  }

 private:
  Result<> use(const std::string& name, const std::string& path) {
    binaries_.local_paths[name] = path;
    return {};
  }

  const Dump& dump_;
  const BinarySearch& search_;
  std::vector<Candidate> candidates_;
  Binaries binaries_;
  std::vector<std::string> changed_, absent_, unchecked_;
};

}  // namespace

std::optional<FirstPage> first_page_of(const std::string& path) {
  return FirstPage::of(RecordFile(path).text(0, FirstPage::kSize));
}

std::string under_sysroot(const BinarySearch& search, std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  const fs::path absolute = ("/" / fs::path(path)).lexically_normal();
  return search.sysroot.empty() ? absolute : search.sysroot / absolute.relative_path();
}

Result<Binaries> Binaries::find(const Dump& dump, const BinarySearch& search) {
  std::error_code ignored;
  if (!search.sysroot.empty() && !fs::is_directory(search.sysroot, ignored))
    return fail(fmt::format("{} is not a folder.", search.sysroot), std::string(kRemedy));
  const std::map<std::string, Image> images = images_in(dump);
  Result<std::vector<Candidate>> candidates = candidates_from(dump, search, images);
  if (!candidates) return fail(candidates.error());
  Finder finder(dump, search, std::move(*candidates));
  for (const auto& [name, image] : images) {
    if (const Result<> found = finder.find(name, image); !found) return fail(found.error());
  }
  return std::move(finder).finish();
}

}  // namespace unpin::dump
