#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "capture/target/target.h"
#include "report/editor_aids.h"

namespace unpin {

class Debuggee;

/// Where a verb runs: a shell or a debugger.
class Host {
 public:
  virtual ~Host() = default;

  virtual void print(std::string_view text) = 0;
  /// `message` is one error, with its remedy, and has no prefix.
  virtual void print_error(std::string_view message) = 0;
  /// One line of news during long work, shown at once and only on a terminal.
  virtual void remark(std::string_view line) = 0;
  /// The same for news that a log must have too.
  virtual void announce(std::string_view line) { remark(line); }
  /// Lines that stay at the foot of a terminal until the next call. False if there is no terminal.
  virtual bool display(std::span<const std::string> /*lines*/) { return false; }
  virtual bool shows_colour() const = 0;
  virtual Progress& progress() = 0;

  /// Whether SOURCE may be left out, for the process that `open_process` then gives.
  virtual bool has_selected_process() const { return false; }
  virtual Result<std::unique_ptr<Target>> open_process(std::optional<uint64_t> pid) = 0;
  /// Null in a shell.
  virtual Debuggee* debuggee() { return nullptr; }

  EditorAids editor_aids;
};

}  // namespace unpin
