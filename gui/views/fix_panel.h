#pragma once

#include <QScrollArea>

#include "models/session.h"

namespace unpin::gui {

/// The fixes of the selected finding. The chosen one is spelled out and marked in the graph.
class FixPanel : public QScrollArea {
 public:
  explicit FixPanel(Session& session);

  /// As tall as its content, so that the source lines get the rest.
  QSize sizeHint() const override;

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;

 private:
  void show_finding();

  Session& session_;
};

}  // namespace unpin::gui
