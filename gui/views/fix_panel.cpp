#include "views/fix_panel.h"

#include <fmt/ranges.h>
#include <QButtonGroup>
#include <QEvent>
#include <QPainter>
#include <QRadioButton>
#include <QStyle>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "models/strings.h"
#include "report/native_wording.h"
#include "report/wording.h"
#include "views/patch_card.h"
#include "views/review_cards.h"
#include "views/widgets.h"

namespace unpin::gui {
namespace {

class FixCard final : public QWidget {
 public:
  FixCard(Session& session, size_t index, QButtonGroup& group)
      : session_(session),
        listing_(session.listing()),
        fix_(session.finding()->fixes[index]),
        index_(index),
        title_(new QRadioButton),
        edges_(new Text("edges", ui_font(1, true))),
        advice_(new Text("advice", ui_font(1.05))),
        try_(button("try", "", [this] { session_.toggle_fix(index_); })) {
    setObjectName(QString("fix %1").arg(index + 1));
    title_->setText(to_qt(heading_of(index + 1, fix_)));
    title_->setFont(ui_font(1.05, true));
    group.addButton(title_);
    QStringList labels;
    for (const FixEdge& edge : fix_.edges)
      labels << "✂\u00a0" + to_qt(fold_subscripts(edge.edges.label));
    advice_->setText(to_qt(fold_subscripts(fix_.advice)));
    try_->setToolTip("See in the graph what this would free. The program is not changed.");

    auto* top = new QHBoxLayout;
    top->addWidget(title_, 1);
    top->addWidget(try_);
    QVBoxLayout* column = column_in(this, 10);
    column->addLayout(top);
    column->addWidget(edges_);
    column->addWidget(advice_);
    if (fix_.patch) column->addWidget(patch_ = new PatchCard(fix_.patch));
    edges_->show_text(labels.join('\n'));

    connect(title_, &QRadioButton::clicked, this, [this] { session_.choose_fix(index_); });
    for (const auto signal : {&Session::fix_chosen, &Session::cuts_changed})
      connect(&session, signal, this, &FixCard::refresh);
    refresh();
  }

 protected:
  void mousePressEvent(QMouseEvent* /*event*/) override { session_.choose_fix(index_); }

  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(is_chosen() ? QPen(theme().accent, 1.6) : QPen(theme().rule));
    painter.setBrush(is_chosen() ? QBrush(theme().canvas) : Qt::NoBrush);
    painter.drawRoundedRect(QRectF(rect()).adjusted(1, 1, -1, -1), 6, 6);
  }

 private:
  bool is_chosen() const { return session_.chosen_fix() == index_; }

  void refresh() {
    if (listing_ != session_.listing()) return;
    if (is_chosen()) title_->setChecked(true);
    edges_->setForegroundRole(is_chosen() ? kAlarmRole : kDimRole);
    advice_->setVisible(is_chosen());
    if (patch_ != nullptr) patch_->setVisible(is_chosen());
    try_->setVisible(is_chosen() && !fix_.edges.empty());
    try_->setText(session_.is_applied(fix_) ? "Restore" : "Try It");
    update();
  }

  Session& session_;
  Session::Listed listing_;  // owns the fix
  const Fix& fix_;
  size_t index_;
  QRadioButton* title_;
  Text* edges_;
  Text* advice_;
  QPushButton* try_;
  PatchCard* patch_ = nullptr;
};

/// An owner is no mistake, so it gets its holders' names and no advice.
void add_owners(Session& session, QVBoxLayout& column) {
  const Finding& finding = *session.finding();
  QStringList labels;
  for (const std::string& label : finding.fixes.front().labels())
    labels << to_qt(fold_subscripts(label));
  auto* owners = new Text("owners", ui_font(1, true));
  owners->setText(labels.join('\n'));
  auto* worth = new Text("worth", ui_font(1.05));
  worth->setText(to_qt("This looks like ordinary ownership. " + worth_of_owner(finding)));
  column.addWidget(worth);
  column.addWidget(owners);
  column.addWidget(button("what if", "Show What It Keeps", [&session] { session.toggle_fix(0); }),
                   0, Qt::AlignLeft);
}

/// What speaks for the first fix, and whose code it is in.
void add_evidence(const Finding& finding, QVBoxLayout& column) {
  if (finding.verdict == Verdict::Held || finding.evidence.empty()) return;
  column.addWidget(heading(to_qt(heading_of_evidence(finding))));
  auto* evidence = new Text("evidence");
  evidence->setText(to_qt(fmt::format("{}", fmt::join(finding.evidence, " "))));
  column.addWidget(evidence);
  if (finding.origin && !finding.is_native()) {
    auto* origin = new Text("origin");
    origin->setText(to_qt(fmt::format("{}\n{}", heading_of_origin(finding),
                                      fmt::join(describe_frames(*finding.origin), "\n"))));
    column.addWidget(origin);
  }
  if (!finding.library || finding.known_leak) return;
  auto* library = new Text("library");
  library->setText(
      to_qt(blame_of(*finding.library) + " Workaround: " + finding.library->workaround));
  column.addWidget(library);
}

QString why_no_fix(const Finding* finding) {
  if (finding == nullptr) return "There is nothing to fix.";
  if (finding->rest == HolderGroup::Rest::Native) {
    return "Native code holds this by a reference that unpin cannot follow, so Python code "
           "cannot let go of it.";
  }
  return "Only Python's own internals hold this, and your code cannot remove those references.";
}

}  // namespace

FixPanel::FixPanel(Session& session) : session_(session) {
  setObjectName("fixes");
  setFrameShape(NoFrame);
  setWidgetResizable(true);
  setFocusPolicy(Qt::NoFocus);
  setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Preferred);
  connect(&session, &Session::selected, this, &FixPanel::show_finding);
}

QSize FixPanel::sizeHint() const {
  // Or else a scroll bar, once there, would make the text wrap and so keep itself needed.
  const int narrowest = width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent);
  return {QScrollArea::sizeHint().width(),
          widget() == nullptr ? 0 : widget()->heightForWidth(narrowest)};
}

bool FixPanel::eventFilter(QObject* watched, QEvent* event) {
  if (event->type() == QEvent::LayoutRequest || event->type() == QEvent::Resize) updateGeometry();
  return QScrollArea::eventFilter(watched, event);
}

void FixPanel::show_finding() {
  auto* content = new QWidget;
  auto* group = new QButtonGroup(content);
  QVBoxLayout* column = column_in(content, 10);
  const Finding* finding = session_.finding();
  const bool is_held = finding != nullptr && finding->verdict == Verdict::Held;
  if (finding != nullptr) add_review(*finding, *column);
  column->addWidget(heading(is_held ? "Who holds it" : "What to change"));
  const size_t fixes = finding == nullptr ? 0 : finding->fixes.size();
  if (is_held && fixes != 0) add_owners(session_, *column);
  for (size_t index = 0; index < (is_held ? 0 : fixes); ++index) {
    if (index == 1) column->addWidget(heading("Or else"));
    column->addWidget(new FixCard(session_, index, *group));
    if (index == 0) add_evidence(*finding, *column);
  }
  if (fixes == 0) {
    auto* note = new Text("no fix");
    note->setText(why_no_fix(finding));
    column->addWidget(note);
  }
  if (finding != nullptr && fixes == 0) add_evidence(*finding, *column);
  column->addStretch();
  setWidget(content);
  updateGeometry();
}

}  // namespace unpin::gui
