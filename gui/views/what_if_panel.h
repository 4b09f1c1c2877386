#pragma once

#include <QListView>

#include "models/session.h"
#include "views/widgets.h"

namespace unpin::gui {

/// The edges that are cut, what that would free, and what would be left on each device.
class WhatIfPanel : public QWidget {
 public:
  explicit WhatIfPanel(Session& session);

 private:
  void refresh();
  void restore(const QModelIndex& index);

  Session& session_;
  Text* outcome_;
  Text* remarks_;
  QListView* cuts_;
  QWidget* meters_;
  QPushButton* undo_;
  QPushButton* restore_all_;
};

}  // namespace unpin::gui
