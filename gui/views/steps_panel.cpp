#include "views/steps_panel.h"

#include <QHeaderView>

#include "base/text.h"
#include "models/changes_model.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/steps_report.h"

namespace unpin::gui {

StepsPanel::StepsPanel(Session& session)
    : session_(session),
      measure_(new QComboBox),
      chart_(new StepChart(session)),
      title_(new Text("step title", ui_font(1.1, true))),
      totals_(new QLabel),
      no_changes_(new Text("no changes", ui_font(), kDimRole)) {
  setFocusProxy(chart_);
  measure_->setObjectName("measure");
  measure_->setAccessibleName("What the chart shows");
  for (const std::string_view name : kMeasures) measure_->addItem(to_qt(name));
  title_->setWordWrap(false);
  title_->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Preferred);
  totals_->setObjectName("step totals");
  totals_->setTextFormat(Qt::PlainText);
  totals_->setForegroundRole(kDimRole);
  totals_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  auto* model = new ChangesModel(session, this);
  changes_ = row_table("changes", model);
  changes_->setFrameShape(QFrame::StyledPanel);
  changes_->setMinimumHeight(chart_->minimumHeight());
  changes_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  changes_->setTextElideMode(Qt::ElideRight);
  size_columns(*changes_, {13});
  column_in(changes_->viewport(), 10)->addWidget(no_changes_, 0, Qt::AlignTop);

  auto* top = new QHBoxLayout;
  top->setSpacing(12);
  top->addWidget(title_);
  top->addWidget(totals_, 1);
  top->addWidget(measure_);
  auto* grid = new QGridLayout(this);
  grid->setContentsMargins(10, 4, 10, 0);
  grid->setHorizontalSpacing(10);
  grid->setVerticalSpacing(5);
  grid->addLayout(top, 0, 0);
  grid->addWidget(chart_, 1, 0);
  grid->addWidget(changes_, 0, 1, 2, 1);
  grid->setRowStretch(1, 1);
  grid->setColumnStretch(0, 7);
  grid->setColumnStretch(1, 3);

  connect(measure_, &QComboBox::currentIndexChanged, this,
          [this](int index) { chart_->set_measure(static_cast<Measure>(index)); });
  connect(changes_, &QTableView::activated, model,
          [model](const QModelIndex& index) { model->show_holder(index.row()); });
  connect(&session, &Session::opened, this, &StepsPanel::show_series);
  connect(&session, &Session::step_chosen, this, &StepsPanel::show_step);
}

QSize StepsPanel::sizeHint() const { return {0, 13 * fontMetrics().height()}; }

void StepsPanel::show_series() {
  if (session_.series() == nullptr || session_.is_changing_step()) return;
  measure_->setCurrentIndex(raw(telling_measure(session_.series()->steps())));
  show_step();
}

void StepsPanel::show_step() {
  const std::span<const Step> steps = session_.series()->steps();
  const Step& step = steps[session_.step()];
  title_->setText(
      to_qt("Step " + format_count(step.number) + " of " + format_count(steps.back().number)));
  // Its title is here already, and its largest change is in the table.
  const QString totals = to_qt(describe_last_step(steps.first(session_.step() + 1)))
                             .section(": ", 1)
                             .section(" · ", 0, 0);
  totals_->setText(totals);
  totals_->setToolTip(plain_tooltip(totals));
  no_changes_->setText(step.is_warmup ? "This is the baseline: growth is counted from here."
                                      : "No holder's bytes and no container's size changed.");
  no_changes_->setVisible(step.changes.empty());
}

}  // namespace unpin::gui
