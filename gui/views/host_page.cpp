#include "views/host_page.h"

#include <QSplitter>

#include "models/strings.h"
#include "report/host_wording.h"
#include "views/breakdown_table.h"

namespace unpin::gui {

HostPage::HostPage(Session& session)
    : session_(session),
      model_(new HostModel(session, this)),
      causes_(new Text("host causes", ui_font(1.05), kAlarmRole)),
      remarks_(new Text("host remarks")),
      table_(breakdown_table("host", model_)),
      treemap_(new HostTreemap(*model_)) {
  setFocusProxy(table_);
  auto* notes = new QWidget;
  QVBoxLayout* top = column_in(notes, 10);
  for (Text* text : {causes_, remarks_}) top->addWidget(text);
  auto* halves = new QSplitter(Qt::Vertical);
  halves->addWidget(treemap_);
  halves->addWidget(table_);
  halves->setSizes({1000, 1500});
  QVBoxLayout* column = column_in(this);
  column->addWidget(notes);
  column->addWidget(halves, 1);

  connect(model_, &HostModel::modelReset, this, &HostPage::show_remarks);
  connect(&session.jobs(), &Jobs::abandoned, this, &HostPage::show_remarks);
  connect(&session, &Session::opened, this, [this] {
    if (isVisible()) model_->load();
    show_remarks();
  });
  connect(treemap_, &HostTreemap::chosen, this,
          [this](const QString& line) { table_->selectRow(model_->row_of(line.toStdString())); });
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& row) {
            treemap_->mark(row.isValid() ? model_->line_at(row.row()) : "");
          });
}

void HostPage::showEvent(QShowEvent* /*event*/) {
  model_->load();
  show_remarks();
}

void HostPage::show_remarks() {
  const HostReport* report = model_->report();
  table_->setVisible(report != nullptr);
  treemap_->setVisible(report != nullptr);
  QStringList causes;
  QStringList remarks;
  if (report != nullptr) {
    for (const HostCause& cause : report->causes)
      causes << to_qt(cause.summary + " " + cause.remedy);
    if (causes.empty()) remarks << to_qt(kNothingAbnormal);
    for (const std::string& remark : remarks_on(*report)) remarks << to_qt(remark);
  } else if (const Result<> has =
                 session_.is_open() ? check_has_host(session_.snapshot()) : Result<>();
             !has) {
    remarks << to_qt(has.error().cause + " " + has.error().remedy);
  } else {
    remarks << (model_->is_loading() ? "Adding up…"
                                     : "Cancelled. Return to this tab to try again.");
  }
  causes_->show_text(causes.join('\n'));
  remarks_->show_text(remarks.join(' '));
}

}  // namespace unpin::gui
