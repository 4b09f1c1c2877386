#include "views/what_if_panel.h"

#include <QPainter>
#include <QShortcut>

#include "base/text.h"
#include "models/list_models.h"
#include "models/strings.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

constexpr size_t kMostMeters = 4;
constexpr int kMostCutsInView = 4;

/// A bar for each device: all its bytes, and the part that the cuts would free.
class Meters final : public QWidget {
 public:
  explicit Meters(const Session& session) : session_(session) {
    setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
  }

  QSize sizeHint() const override { return {0, static_cast<int>(rows().size()) * row_height()}; }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    QRect row(0, 0, width(), row_height());
    for (const auto& [device, freed] : rows()) {
      const uint64_t total = device->total.bytes;
      const uint64_t marked = session_.cuts().empty() ? device->leaked_bytes : freed;
      std::string amount = format_bytes(total);
      if (freed != 0) amount += " → " + format_bytes(total - freed);
      if (session_.cuts().empty() && marked != 0) {
        const std::string leaked = format_bytes(marked);
        amount.insert(0, leaked == amount ? "" : leaked + " of ").append(" leaked");
      }
      painter.setPen(theme().text);
      painter.setFont(ui_font(1, true));
      painter.drawText(row, Qt::AlignTop, to_qt(session_.snapshot().strings[device->total.device]));
      painter.setFont(ui_font());
      painter.drawText(row, Qt::AlignTop | Qt::AlignRight, to_qt(amount));

      const QRectF bar(0, row.top() + fontMetrics().height() + 3, width() - 1, 9);
      const qreal kept = total == 0 ? 1 : 1 - static_cast<qreal>(marked) / total;
      const QRectF part = bar.adjusted(bar.width() * kept, 0, 0, 0);
      painter.fillRect(bar.adjusted(0, 0, 1, 1), theme().tint(theme().tensor, 0.7F));
      if (marked != 0) {
        const QColor colour = session_.cuts().empty() ? theme().cut : theme().good;
        painter.fillRect(part, session_.cuts().empty() ? colour : theme().canvas);
        painter.setPen(colour);
        painter.setBrush(QBrush(colour, Qt::BDiagPattern));
        painter.drawRect(part);
      }
      row.translate(0, row.height());
    }
  }

 private:
  int row_height() const { return fontMetrics().height() + 19; }

  /// Devices with what they would lose. Of many, those that the cuts touch come first.
  std::vector<std::pair<const DeviceSummary*, uint64_t>> rows() const {
    std::vector<std::pair<const DeviceSummary*, uint64_t>> rows;
    if (!session_.is_open()) return rows;
    for (const DeviceSummary& device : session_.findings()->report.devices) {
      rows.emplace_back(&device, 0);
      if (session_.prediction() == nullptr) continue;
      for (const DeviceBytes& freed : session_.prediction()->report.devices) {
        if (freed.device == device.total.device) rows.back().second = freed.bytes;
      }
    }
    if (rows.size() > kMostMeters) {
      std::ranges::stable_partition(rows, [](const auto& row) { return row.second != 0; });
      rows.resize(kMostMeters);
    }
    return rows;
  }

  const Session& session_;
};

QString remarks_on(const WhatIfReport& report) {
  QStringList remarks;
  if (report.frees_buffers != 0)
    remarks << to_qt("In " + counted(report.frees_buffers, "buffer") + ".");
  if (report.bytes_after_collection != 0) {
    remarks << to_qt(format_bytes(report.bytes_after_collection) +
                     " of that is in a cycle, and waits for gc.collect().");
  }
  if (report.still_held_bytes != 0)
    remarks << to_qt(format_bytes(report.still_held_bytes) + " behind the cut has another holder.");
  return remarks.join(' ');
}

}  // namespace

WhatIfPanel::WhatIfPanel(Session& session)
    : session_(session),
      outcome_(new Text("outcome", ui_font(1.2, true))),
      remarks_(new Text("remarks", ui_font(), kDimRole)),
      cuts_(new QListView),
      meters_(new Meters(session)),
      undo_(button("undo", "Undo", [this] { session_.history().undo(); })),
      restore_all_(button("restore all", "Restore All",
                          [this] { session_.change_cuts({}, session_.cuts()); })) {
  cuts_->setObjectName("cuts");
  cuts_->setAccessibleName("Edges that are cut");
  cuts_->setModel(new CutsModel(session, this));
  cuts_->setTextElideMode(Qt::ElideMiddle);
  cuts_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  auto* buttons = new QHBoxLayout;
  buttons->addWidget(undo_);
  buttons->addWidget(restore_all_);
  buttons->addStretch();
  QVBoxLayout* column = column_in(this, 10);
  column->addWidget(heading("What if"));
  column->addWidget(cuts_);
  column->addWidget(outcome_);
  column->addWidget(remarks_);
  column->addWidget(meters_);
  column->addLayout(buttons);

  connect(cuts_, &QListView::activated, this, &WhatIfPanel::restore);
  new QShortcut(
      QKeySequence::Delete, cuts_, [this] { restore(cuts_->currentIndex()); }, Qt::WidgetShortcut);
  for (const auto signal : {&Session::cuts_changed, &Session::predicted})
    connect(&session, signal, this, &WhatIfPanel::refresh);
  connect(&session.jobs(), &Jobs::abandoned, this, &WhatIfPanel::refresh);
  connect(&session.history(), &QUndoStack::canUndoChanged, undo_, &QWidget::setEnabled);
  undo_->setEnabled(false);
}

void WhatIfPanel::restore(const QModelIndex& index) {
  if (index.isValid()) session_.change_cuts({}, {session_.cuts()[index.row()]});
}

void WhatIfPanel::refresh() {
  const int cuts = static_cast<int>(session_.cuts().size());
  cuts_->setVisible(cuts != 0);
  cuts_->setFixedHeight(std::min(cuts, kMostCutsInView) * cuts_->sizeHintForRow(0) + 6);
  restore_all_->setEnabled(cuts != 0);
  const Prediction* prediction = session_.prediction();
  const bool frees = prediction != nullptr &&
                     prediction->report.frees_bytes + prediction->report.frees_native_bytes != 0;
  outcome_->setForegroundRole(frees ? kGoodRole : QPalette::WindowText);
  if (cuts == 0) {
    outcome_->show_text({});
    remarks_->show_text("Click any edge in the graph to cut it, and see what would be freed.");
  } else if (prediction == nullptr) {
    const bool was_stopped = session_.jobs().is_idle();
    outcome_->show_text(was_stopped ? "Not worked out" : "Working it out…");
    remarks_->show_text(was_stopped ? "That was cancelled. Cut or undo to start it again." : " ");
  } else {
    const WhatIfReport& report = prediction->report;
    QStringList amounts;
    if (report.frees_bytes != 0) amounts << to_qt(amount_of(session_.snapshot(), report.devices));
    if (report.frees_native_bytes != 0)
      amounts << to_qt(format_bytes(report.frees_native_bytes) + " of native memory");
    outcome_->show_text(frees ? "Frees " + amounts.join(" and ") : "Frees no buffer");
    remarks_->show_text(remarks_on(report));
  }
  meters_->updateGeometry();
  meters_->update();
}

}  // namespace unpin::gui
