#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace unpin {

/// A Python file as it was when unpin read it.
struct SourceFile {
  std::string path;
  std::string bytes;
  std::string package;  // the installed library that it is part of; empty for the user's own

  /// With their line ends.
  std::vector<std::string_view> lines() const;
};

/// Replaces whole lines, which count from 1. With `last_line` one less than `first_line` it
/// inserts.
struct LineEdit {
  std::shared_ptr<const SourceFile> file;
  uint32_t first_line = 0;
  uint32_t last_line = 0;
  std::string text;   // in UTF-8
  std::string bytes;  // the same in the file's own encoding

  bool operator==(const LineEdit&) const = default;
};

struct Patch {
  std::vector<LineEdit> edits;  // by file and line; no two overlap
  std::string summary;
  std::string caveat;  // how the program then differs; often empty
  std::string trial;   // what a run with it showed; empty if there was none
  bool is_for_peak = false;

  std::vector<std::shared_ptr<const SourceFile>> files() const;
  /// The edits in that library's files, or in the user's own for an empty name.
  Patch part_in(std::string_view package) const;
  bool is_all_users() const { return part_in("").edits.size() == edits.size(); }
  /// With those that start on one line joined, so that they can be made from the last line up.
  std::vector<LineEdit> distinct_edits() const;

  std::string applied_to(const SourceFile& file) const;
  /// Where a line of a file comes to be, and where a line of the patched file was.
  uint32_t line_after(const std::string& path, uint32_t line) const;
  uint32_t line_before(const std::string& path, uint32_t line) const;
};

/// Nothing if they change the same line in different ways.
std::optional<Patch> combine(const Patch& first, const Patch& second);

/// Changes every file or none. It refuses one that is a library's, or has changed since it was
/// read.
Result<> write_patch(const Patch& patch);

}  // namespace unpin
