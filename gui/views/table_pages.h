#pragma once

#include <QLineEdit>

#include "models/list_models.h"
#include "views/treemap_view.h"
#include "views/widgets.h"

namespace unpin::gui {

/// Every buffer, as a treemap above a table. It is listed when it is first shown.
class TensorsPage : public QWidget {
 public:
  explicit TensorsPage(Session& session);

  void ask_why_of_selection();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void show_summary();

  Session& session_;
  TensorModel* model_;
  QLineEdit* filter_;
  Text* summary_;
  TreemapView* treemap_;
  QTableView* table_;
};

/// What a search by type, name or address has found.
class SearchPage : public QWidget {
 public:
  explicit SearchPage(Session& session);

  void search_for(const QString& query);
  void ask_why_of_selection();

 private:
  void show_summary();

  SearchModel* model_;
  Text* summary_;
  QPushButton* why_;
  QTableView* table_;
};

}  // namespace unpin::gui
