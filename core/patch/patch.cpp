#include "patch/patch.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

std::vector<std::string_view> lines_with_ends(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

/// The lines of one edit, before and after it.
struct Hunk {
  uint32_t first = 0;
  std::vector<std::string_view> lines;
};

/// Takes a line from one side of each edit to the other. Inside an edit, it goes to the line with
/// the same code if there is one.
uint32_t carry_line(const Patch& patch, const std::string& path, uint32_t line, bool forwards) {
  int64_t shift = 0;  // that the edits so far have caused
  for (const LineEdit& edit : patch.edits) {
    if (edit.file->path != path) continue;
    const std::vector<std::string_view> all = edit.file->lines();
    Hunk from{edit.first_line, {all.begin() + edit.first_line - 1, all.begin() + edit.last_line}};
    Hunk to{static_cast<uint32_t>(edit.first_line + shift), lines_with_ends(edit.bytes)};
    const int64_t added = std::ssize(to.lines) - std::ssize(from.lines);
    if (!forwards) std::swap(from, to);
    if (line < from.first) break;
    if (line - from.first < from.lines.size()) {
      const auto code = [](std::string_view text) {
        return absl::StripAsciiWhitespace({text.data(), text.size()});
      };
      const auto index = static_cast<ptrdiff_t>(line - from.first);
      const auto wanted = code(from.lines[index]);
      // The same code may stand several times, as `break` does.
      auto earlier =
          std::ranges::count(from.lines.begin(), from.lines.begin() + index, wanted, code);
      for (uint32_t at = 0; at < to.lines.size(); ++at) {
        if (code(to.lines[at]) == wanted && earlier-- == 0) return to.first + at;
      }
      const ptrdiff_t from_end = std::ssize(from.lines) - index;
      return to.first +
             static_cast<uint32_t>(std::max<ptrdiff_t>(std::ssize(to.lines) - from_end, 0));
    }
    shift += added;
  }
  return static_cast<uint32_t>(line + (forwards ? shift : -shift));
}

std::string join_sentences(const std::string& first, const std::string& second) {
  if (first.find(second) != std::string::npos) return first;
  return first.empty() ? second : first + " " + second;
}

Result<> check_writable(const SourceFile& file) {
  if (!file.package.empty()) {
    return fail(fmt::format("{} is part of the installed library {}.", file.path, file.package),
                "Nothing was written. Send the patch to its maintainers.");
  }
  if (read_or_empty(file.path) != file.bytes) {
    return fail(fmt::format("{} has changed since unpin read it.", file.path),
                "Nothing was written. Run unpin on the program again.");
  }
  if (::access(file.path.c_str(), W_OK) != 0) {
    return fail(fmt::format("Cannot write {}: {}.", file.path, describe_errno(errno)),
                "Nothing was written. Make it writable, or apply the diff to a copy.");
  }
  return {};
}

}  // namespace

std::vector<std::string_view> SourceFile::lines() const { return lines_with_ends(bytes); }

std::vector<std::shared_ptr<const SourceFile>> Patch::files() const {
  std::vector<std::shared_ptr<const SourceFile>> all;
  for (const LineEdit& edit : edits) {
    if (all.empty() || all.back() != edit.file) all.push_back(edit.file);
  }
  return all;
}

Patch Patch::part_in(std::string_view package) const {
  Patch part = *this;
  std::erase_if(part.edits, [&](const LineEdit& edit) { return edit.file->package != package; });
  return part;
}

std::vector<LineEdit> Patch::distinct_edits() const {
  std::vector<LineEdit> all;
  for (const LineEdit& edit : edits) {
    if (all.empty() || all.back().file != edit.file || all.back().first_line != edit.first_line) {
      all.push_back(edit);
      continue;
    }
    all.back().last_line = edit.last_line;
    all.back().text += edit.text;
    all.back().bytes += edit.bytes;
  }
  return all;
}

std::string Patch::applied_to(const SourceFile& file) const {
  const std::vector<std::string_view> lines = file.lines();
  std::string result;
  size_t done = 0;
  for (const LineEdit& edit : edits) {
    if (edit.file.get() != &file) continue;
    for (; done + 1 < edit.first_line; ++done) result += lines[done];
    result += edit.bytes;
    done = edit.last_line;
  }
  for (; done < lines.size(); ++done) result += lines[done];
  return result;
}

uint32_t Patch::line_after(const std::string& path, uint32_t line) const {
  return carry_line(*this, path, line, true);
}

uint32_t Patch::line_before(const std::string& path, uint32_t line) const {
  return carry_line(*this, path, line, false);
}

std::optional<Patch> combine(const Patch& first, const Patch& second) {
  Patch both{first.edits, join_sentences(first.summary, second.summary),
             join_sentences(first.caveat, second.caveat), ""};
  for (const LineEdit& edit : second.edits) {
    if (std::ranges::count(first.edits, edit) == 0) both.edits.push_back(edit);
  }
  std::ranges::stable_sort(both.edits, {}, [](const LineEdit& edit) {
    return std::tie(edit.file->path, edit.first_line, edit.last_line);
  });
  const auto overlap = [](const LineEdit& one, const LineEdit& next) {
    return one.file == next.file && next.first_line <= one.last_line;
  };
  if (std::ranges::adjacent_find(both.edits, overlap) != both.edits.end()) return std::nullopt;
  return both;
}

Result<> write_patch(const Patch& patch) {
  constexpr mode_t kAnyMode = 0777;
  const std::vector<std::shared_ptr<const SourceFile>> files = patch.files();
  for (const auto& file : files) {
    if (Result<> writable = check_writable(*file); !writable) return writable;
  }
  for (auto file = files.begin(); file != files.end(); ++file) {
    const Result<> written = write_atomically((*file)->path, patch.applied_to(**file), kAnyMode);
    if (written) continue;
    for (auto done = files.begin(); done != file; ++done)
      (void)write_atomically((*done)->path, (*done)->bytes, kAnyMode);
    return fail(written.error());
  }
  return {};
}

}  // namespace unpin
