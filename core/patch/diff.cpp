#include "patch/diff.h"

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "base/source_text.h"
#include "base/text.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

/// git does not patch through a symbolic link.
fs::path real_path(const SourceFile& file) {
  std::error_code ignored;
  return fs::weakly_canonical(file.path, ignored);
}

bool is_below(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// As git quotes a path that a line cannot hold.
std::string path_in_header(const std::string& path) {
  if (printable(path) == path && path.find_first_of("\"\\") == std::string::npos)
    return path + (path.find(' ') == std::string::npos ? "" : "\t");
  std::string text = "\"";
  for (const char letter : path) {
    const bool is_plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    text +=
        is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", static_cast<uint8_t>(letter));
  }
  return text + "\"";
}

class DiffWriter {
 public:
  /// `in_utf8` gives up the files' own encodings, for a diff that is only to be read.
  DiffWriter(uint32_t context, bool in_utf8) : context_(context), in_utf8_(in_utf8) {}

  std::string write(const Patch& patch) && {
    const fs::path folder = folder_of(patch);
    const std::vector<LineEdit> edits = patch.distinct_edits();
    for (auto first = edits.begin(); first != edits.end();) {
      const auto end = std::find_if(first, edits.end(),
                                    [&](const LineEdit& edit) { return edit.file != first->file; });
      add_file(*first->file, folder, {first, end});
      first = end;
    }
    return std::move(text_);
  }

 private:
  void add_file(const SourceFile& file, const fs::path& folder, std::span<const LineEdit> edits) {
    constexpr std::string_view kPackages = "-packages/";
    const size_t packages = file.package.empty() ? std::string::npos : file.path.rfind(kPackages);
    const std::string name = packages == std::string::npos
                                 ? real_path(file).lexically_relative(folder).native()
                                 : file.path.substr(packages + kPackages.size());
    text_ +=
        fmt::format("--- {}\n+++ {}\n", path_in_header("a/" + name), path_in_header("b/" + name));
    const SourceFile shown{"", in_utf8_ ? decode_python_source(file.bytes) : file.bytes, ""};
    const std::vector<std::string_view> lines = shown.lines();
    shift_ = 0;
    while (!edits.empty()) {
      size_t count = 1;
      while (count < edits.size() &&
             edits[count].first_line <= edits[count - 1].last_line + 1 + 2 * context_)
        ++count;
      add_hunk(lines, edits.first(count));
      edits = edits.subspan(count);
    }
  }

  void add_hunk(std::span<const std::string_view> lines, std::span<const LineEdit> edits) {
    const size_t start =
        edits.front().first_line - 1 - std::min(edits.front().first_line - 1, context_);
    const size_t end = std::min<size_t>(edits.back().last_line + context_, lines.size());
    std::string body;
    const auto add = [&body](char sign, std::string_view line) {
      body += sign + std::string(line) +
              (line.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    };
    size_t at = start;
    int64_t added = 0;
    for (const LineEdit& edit : edits) {
      for (; at + 1 < edit.first_line && at < end; ++at) add(' ', lines[at]);
      for (; at < edit.last_line && at < end; ++at, --added) add('-', lines[at]);
      const SourceFile text{"", in_utf8_ ? edit.text : edit.bytes, ""};
      for (const std::string_view line : text.lines()) {
        add('+', line);
        ++added;
      }
    }
    for (; at < end; ++at) add(' ', lines[at]);
    const auto range = [](int64_t first, int64_t count) {
      return fmt::format("{},{}", first + (count == 0 ? 0 : 1), count);
    };
    const auto first = static_cast<int64_t>(start), count = static_cast<int64_t>(end - start);
    text_ += fmt::format("@@ -{} +{} @@\n{}", range(first, count),
                         range(first + shift_, count + added), body);
    shift_ += added;
  }

  uint32_t context_;
  bool in_utf8_;
  int64_t shift_ = 0;
  std::string text_;
};

}  // namespace

std::string folder_of(const Patch& patch) {
  std::vector<fs::path> paths;
  for (const auto& file : patch.part_in("").files()) paths.push_back(real_path(*file));
  const auto has_all = [&](const fs::path& folder) {
    return std::ranges::all_of(paths, [&](const fs::path& path) { return is_below(path, folder); });
  };
  std::error_code ignored;
  fs::path folder = fs::current_path(ignored);
  if (has_all(folder)) return folder;
  for (folder = paths.front().parent_path(); !has_all(folder) && folder.has_relative_path();)
    folder = folder.parent_path();
  return folder;
}

std::string unified_diff(const Patch& patch) { return DiffWriter(3, false).write(patch); }

std::vector<std::string> readable_diff(const Patch& patch, uint32_t context) {
  const std::string diff = DiffWriter(context, true).write(patch);
  std::vector<std::string> lines;
  for (const auto line : absl::StrSplit(absl::StripSuffix(diff, "\n"), '\n')) {
    std::vector<std::string> parts = absl::StrSplit(absl::StripSuffix(line, "\r"), '\t');
    for (std::string& part : parts) part = printable(part);
    lines.push_back(fmt::to_string(fmt::join(parts, "\t")));
  }
  return lines;
}

}  // namespace unpin
