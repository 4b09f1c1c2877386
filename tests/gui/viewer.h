#pragma once

#include <gmock/gmock.h>
#include <qtestkeyboard.h>
#include <qtestmouse.h>

#include <QTemporaryDir>

#include "app/main_window.h"
#include "heap.h"

namespace unpin::gui {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Heap;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using testing::kMiB;
using ::testing::Not;
using Strings = std::vector<std::string>;

/// Two dead closures with 4 MiB each on cuda:0, and ten 1 MiB sessions that two containers hold.
Heap two_leaks();

/// Replaces an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const QString& value);
  ~Variable();

 private:
  const char* name_;
  QByteArray old_;
};

/// Drives a real window with the mouse and the keyboard. Every model in it is under
/// QAbstractItemModelTester, and each step waits until the jobs that it started are done.
class Viewer : public ::testing::Test {
 protected:
  Viewer();

  QString write(const QString& name, const QByteArray& contents, bool executable = false) const;
  QByteArray read(const QString& name) const;
  QString save(const Heap& heap, const QString& name = "heap.unpin") const;
  void open(const Heap& heap) { open(save(heap)); }
  void open(const QString& path);
  void settle();
  static void wait_until(const std::function<bool()>& condition);

  template <typename Found = QWidget>
  Found* find(const QString& name = {}) const {
    auto* found = window.findChild<Found*>(name);
    if (found == nullptr) throw std::runtime_error("the window has no " + name.toStdString());
    return found;
  }
  /// What can be read in the visible labels at or below `name`.
  std::string text(const QString& name) const;
  Strings column(const QString& view, int index = 0) const;

  void click(const QString& name, const QString& child = {});
  void click_row(const QString& view, int row, bool twice = false);
  void press(Qt::Key key, Qt::KeyboardModifiers modifiers = {});
  void type(const QString& text);
  /// Types a name into the file dialog that is open, and accepts it.
  void answer_dialog(const QString& name);

  GraphView& graph() const { return window.graph().view(); }
  Strings boxes() const;
  Strings arrows() const;
  /// By its title or label.
  const Piece& piece(const std::string& name) const;
  std::string liveness(const std::string& box) const;
  void click_on(const std::string& name);
  void double_click_on(const std::string& name);

  QTemporaryDir folder;
  Session session;
  MainWindow window;
};

}  // namespace unpin::gui
