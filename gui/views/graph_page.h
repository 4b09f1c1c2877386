#pragma once

#include <QPlainTextEdit>
#include <QStackedWidget>

#include "models/session.h"
#include "views/graph_view.h"
#include "views/widgets.h"

namespace unpin::gui {

/// The selected finding: its headline, its graph and the legend.
class GraphPage : public QWidget {
 public:
  explicit GraphPage(Session& session);

  GraphView& view() const { return *view_; }
  void fold_all();
  void ask_why_of_selection();
  Result<> export_to(const QString& path) const;
  /// Why the graph is not drawn, if its layout failed.
  const std::optional<Error>& error() const { return error_; }

 private:
  QWidget* make_header();
  QWidget* make_fallback();
  void show_selection();
  void show_no_findings();
  /// A finding of native blocks has a stack in place of a graph.
  void show_blocks(const Finding& finding);
  void show_given_back(const Finding& finding);
  void go_to_peak();
  void draw(std::optional<NodeId> around = {});
  void show_drawing(std::shared_ptr<const Drawing> drawing, std::optional<NodeId> around);
  void show_without_graph(const Error& error);
  void update_marks();
  void toggle(const Arrow& arrow);
  void unfold(const Box& box);
  void bring_in_holders(const Box& box);
  void show_menu(const QPoint& position);

  Session& session_;
  Unfolding unfolding_;
  std::optional<Error> error_;
  QWidget* header_ = nullptr;
  Text* amount_;
  Text* nature_;
  Text* growth_;
  QStackedWidget* pages_;
  GraphView* view_;
  QWidget* legend_;
  Notice* no_findings_;
  Notice* given_back_;
  Notice* blocks_ = new Notice("blocks");
  QPushButton* list_minor_ = nullptr;
  QWidget* fallback_ = nullptr;
  Notice* layout_error_;
  QPlainTextEdit* traces_;
};

}  // namespace unpin::gui
