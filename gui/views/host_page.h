#pragma once

#include "views/host_treemap.h"
#include "views/widgets.h"

namespace unpin::gui {

/// Where the resident memory is, and what is abnormal. It is worked out when it is first shown.
class HostPage : public QWidget {
 public:
  explicit HostPage(Session& session);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void show_remarks();

  Session& session_;
  HostModel* model_;
  Text* causes_;
  Text* remarks_;
  QTableView* table_;
  HostTreemap* treemap_;
};

}  // namespace unpin::gui
