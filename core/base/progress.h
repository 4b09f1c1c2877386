#pragma once

#include <exception>
#include <string_view>

namespace unpin {

/// Unwinds long work after Ctrl-C, so that destructors resume the target and remove partial files.
struct Interrupted : std::exception {
  const char* what() const noexcept override { return "interrupted"; }
};

/// How long work reports itself and learns that it should stop. The base class does neither.
class Progress {
 public:
  virtual ~Progress() = default;

  /// Call often, from the thread that started the work. Throws Interrupted.
  void at(std::string_view stage, double fraction = 0) {
    if (interrupted()) throw Interrupted();
    show(stage, fraction);
  }

 protected:
  virtual bool interrupted() { return false; }
  virtual void show(std::string_view /*stage*/, double /*fraction*/) {}
};

}  // namespace unpin
