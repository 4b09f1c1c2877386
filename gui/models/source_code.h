#pragma once

#include <QStringList>

#include "base/result.h"

// The files that a snapshot's sites name, as they are on this machine.
namespace unpin::gui {

struct SourceText {
  QStringList lines;
  bool has_changed = false;  // since the snapshot was taken
};

/// `line` counts from 1, and `captured_at` is in seconds since 1970.
Result<SourceText> read_source_text(const QString& path, uint32_t line, uint64_t captured_at);

/// The program and arguments that show a line of a file. `setting` is a command with `{file}` and
/// `{line}` in it; if it is empty, $VISUAL, $EDITOR and well-known editors are tried.
Result<QStringList> editor_command(const QString& setting, const QString& path, uint32_t line);

}  // namespace unpin::gui
