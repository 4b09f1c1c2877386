#pragma once

#include <QApplication>
#include <memory>

#include "base/file.h"

// What comes before the window: the terminal and the display.
namespace unpin::gui {

inline constexpr int kErrorStatus = 2;

/// Prints the cause and the remedy, and returns the exit status.
int complain(const Error& error);

/// Goes on in a child process. The parent waits until `release` is called or the child ends, so
/// that a failure to start still reaches whoever started it. Call it before there are threads.
class Detachment {
 public:
  Detachment();

  /// Lets the parent print our process id and exit, and leaves its terminal.
  void release();

 private:
  File ready_;
};

/// Connects to the display, or to none if `needs_display` is false. Qt would abort if it cannot;
/// this exits with a remedy.
std::unique_ptr<QApplication> start_application(bool needs_display);

}  // namespace unpin::gui
