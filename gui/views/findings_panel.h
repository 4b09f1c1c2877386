#pragma once

#include <QListView>

#include "models/session.h"
#include "views/widgets.h"

namespace unpin::gui {

/// The ranked findings, or the answer to "why is this alive?".
class FindingsPanel : public QWidget {
 public:
  explicit FindingsPanel(Session& session);

 private:
  void show_listing();

  Session& session_;
  Text* title_;
  Text* subject_;
  QPushButton* back_;
  QListView* list_;
  Text* folded_;
  QPushButton* list_minor_;
};

}  // namespace unpin::gui
