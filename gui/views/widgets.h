#pragma once

#include <QBoxLayout>
#include <QFrame>
#include <QLabel>
#include <QPushButton>
#include <QTableView>
#include <functional>

#include "base/result.h"
#include "views/theme.h"

// Small parts that the panels share. All of them show text as it is, never as markup.
namespace unpin::gui {

/// Wraps at any width, inside a long name if it must.
class Text : public QLabel {
 public:
  explicit Text(const char* name, const QFont& font = ui_font(),
                QPalette::ColorRole role = QPalette::WindowText);

  /// Hides the label while `text` is empty.
  void show_text(const QString& text);
  int heightForWidth(int width) const override;
  QSize minimumSizeHint() const override;

 protected:
  void paintEvent(QPaintEvent* event) override;
};

/// The small title of a panel.
Text* heading(const QString& title);

QPushButton* button(const char* name, const QString& caption, const std::function<void()>& action);

/// A column with the usual spacing.
QVBoxLayout* column_in(QWidget* widget, int margin = 0);

/// Returns the width that it took.
qreal paint_badge(QPainter& painter, QPointF left_centre, const QString& text, const QColor& colour,
                  const QFont& font);

/// A message in place of a page's content, with what can be done about it.
class Notice : public QWidget {
 public:
  explicit Notice(const char* name);

  void set(const QString& title, const QString& text, bool is_error = false);
  void set(const Error& error);
  void add_icon(const QIcon& icon);
  QPushButton* add_button(const char* name, const QString& caption,
                          const std::function<void()>& action);

 private:
  Text* title_;
  Text* text_;
  QHBoxLayout* buttons_;
};

/// A strip with a message, until it is dismissed.
class Banner : public QFrame {
 public:
  Banner(const char* name, QColor Theme::* colour);

  void show_text(const QString& text);

 protected:
  void paintEvent(QPaintEvent* event) override;

 private:
  QColor Theme::* colour_;
  Text* text_;
};

/// Whole rows of one height, which is what keeps a million of them smooth.
QTableView* row_table(const char* name, QAbstractItemModel* model);

/// Gives each column the width of so many digits.
void size_columns(QTableView& table, std::initializer_list<int> digits);

}  // namespace unpin::gui
