#include "views/gpu_page.h"

#include <QScrollArea>
#include <QSplitter>

#include "base/text.h"
#include "models/strings.h"
#include "report/gpu_wording.h"
#include "views/breakdown_table.h"

namespace unpin::gui {
namespace {

std::string paragraph_on(const DeviceAccount& account) {
  std::string paragraph;
  for (const std::string& remark : remarks_on(account)) paragraph += " " + remark;
  const Fragmentation& fragmentation = account.fragmentation;
  if (!fragmentation.pins.empty()) paragraph += " " + advice_on_pins(fragmentation);
  if (fragmentation.forecast) paragraph += " " + advice_on_forecast(*fragmentation.forecast);
  return paragraph;
}

}  // namespace
GpuPage::GpuPage(Session& session)
    : model_(new GpuModel(session, this)),
      error_(new Text("gpu error", ui_font(), kAlarmRole)),
      table_(breakdown_table("gpu", model_)),
      remarks_(new Text("gpu remarks")),
      gaps_(new Text("gpu gaps", ui_font(), kDimRole)),
      survey_(new GpuSurveyModel(session, this)),
      survey_table_(breakdown_table("all gpus", survey_)),
      whole_machine_(button("all gpus button", "All processes on this machine's GPUs", [this] {
        if (whole_machine_->isChecked()) survey_->load();
        show_remarks();
      })) {
  whole_machine_->setCheckable(true);
  whole_machine_->setToolTip("Pauses each Python process on a GPU for a moment");
  setFocusProxy(table_);

  auto* notes = new QWidget;
  QVBoxLayout* column = column_in(notes, 10);
  for (Text* text : {error_, remarks_, gaps_}) column->addWidget(text);
  column->addWidget(whole_machine_, 0, Qt::AlignLeft);
  column->addStretch();
  auto* scroller = new QScrollArea;
  scroller->setFrameShape(QFrame::NoFrame);
  scroller->setWidgetResizable(true);
  scroller->setWidget(notes);
  auto* halves = new QSplitter(Qt::Vertical);
  halves->addWidget(table_);
  halves->addWidget(survey_table_);
  halves->addWidget(scroller);
  halves->setSizes({3000, 3000, 1000});
  survey_table_->hide();
  column_in(this)->addWidget(halves);

  connect(model_, &GpuModel::modelReset, this, &GpuPage::show_remarks);
  connect(survey_, &GpuSurveyModel::modelReset, this, &GpuPage::show_remarks);
  connect(&session.jobs(), &Jobs::abandoned, this, &GpuPage::show_remarks);
  connect(&session, &Session::opened, this, [this] {
    if (isVisible()) model_->load();
    show_remarks();
  });
  connect(table_, &QTableView::activated, this, &GpuPage::ask_why_of_selection);
}

void GpuPage::showEvent(QShowEvent* /*event*/) {
  model_->load();
  show_remarks();
}

void GpuPage::ask_why_of_selection() { model_->ask_why(table_->currentIndex().row()); }

void GpuPage::show_survey() {
  table_->hide();
  error_->show_text("");
  remarks_->show_text(survey_->is_loading() ? "Reading each process…"
                                            : survey_->remarks().join('\n'));
  gaps_->show_text(survey_->warnings().join('\n'));
}

void GpuPage::show_remarks() {
  survey_table_->setVisible(whole_machine_->isChecked() && survey_->rowCount() != 0);
  if (whole_machine_->isChecked()) return show_survey();
  const GpuReport* report = model_->report();
  table_->setVisible(report != nullptr && !report->devices.empty());
  QStringList remarks;
  QStringList gaps;
  if (report == nullptr) {
    remarks << (model_->is_loading() ? "Adding up…"
                                     : "Cancelled. Return to this tab to try again.");
  } else {
    if (report->devices.empty()) remarks << to_qt(why_no_device(*report));
    for (const DeviceAccount& account : report->devices) {
      const std::string paragraph = paragraph_on(account);
      if (!paragraph.empty()) remarks << to_qt(account.device + ":" + paragraph);
    }
    for (const GpuGap& gap : report->gaps)
      gaps << to_qt(gap.source + ": " + gap.why.cause + " " + gap.why.remedy);
  }
  const bool ran_out = report != nullptr && report->out_of_memory;
  error_->show_text(ran_out ? to_qt("Taken at " + describe_error(*report->out_of_memory)) : "");
  remarks_->show_text(remarks.join('\n'));
  gaps_->show_text(gaps.join('\n'));
}

}  // namespace unpin::gui
