#pragma once

#include <QComboBox>

#include "views/step_chart.h"
#include "views/widgets.h"

namespace unpin::gui {

/// A series: its chart and slider, and what the chosen step added.
class StepsPanel : public QWidget {
 public:
  explicit StepsPanel(Session& session);

  QSize sizeHint() const override;

 private:
  void show_series();
  void show_step();

  Session& session_;
  QComboBox* measure_;
  StepChart* chart_;
  Text* title_;
  QLabel* totals_;
  QTableView* changes_;
  Text* no_changes_;
};

}  // namespace unpin::gui
