#pragma once

#include <QListView>
#include <QPlainTextEdit>

#include "views/peak_chart.h"
#include "views/widgets.h"

namespace unpin::gui {

/// The timeline of a peak, its fixes, and the path and source of the chosen band or fix.
class PeakPage : public QWidget {
 public:
  explicit PeakPage(Session& session);

 protected:
  void showEvent(QShowEvent* event) override;

 private:
  void show_report();
  void show_band(int band);
  void show_fix(int index);
  void show_details(const std::string& text, const std::optional<Trace>& trace,
                    const std::vector<Location>& sites, const std::shared_ptr<const Patch>& patch);

  Session& session_;
  PeakModel* model_;
  Text* headline_;
  Text* remarks_;
  PeakChart* chart_;
  QListView* fixes_;
  QWidget* lower_;
  Text* subject_;
  QPlainTextEdit* details_;
  QVBoxLayout* beside_;
  QWidget* patch_ = nullptr;
};

}  // namespace unpin::gui
