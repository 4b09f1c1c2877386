#pragma once

#include "models/gpu_model.h"
#include "models/gpu_survey_model.h"
#include "views/widgets.h"

namespace unpin::gui {

/// Where each device's memory is. It is worked out when it is first shown.
class GpuPage : public QWidget {
 public:
  explicit GpuPage(Session& session);

  void ask_why_of_selection();

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void show_remarks();
  void show_survey();

  GpuModel* model_;
  Text* error_;
  QTableView* table_;
  Text* remarks_;
  Text* gaps_;
  GpuSurveyModel* survey_;
  QTableView* survey_table_;
  QPushButton* whole_machine_;  // while it is down, the page shows the survey
};

}  // namespace unpin::gui
