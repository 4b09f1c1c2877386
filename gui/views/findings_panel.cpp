#include "views/findings_panel.h"

#include <QPainter>
#include <QStyledItemDelegate>

#include "base/text.h"
#include "models/list_models.h"
#include "models/strings.h"
#include "report/summary.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

/// Three lines: the verdict and the bytes, the edge to cut, and the kind and the instances. In a
/// series, the rate and the evidence take the place of the third. An owner that stands still has no
/// third.
class FindingCard final : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    const int more = static_cast<int>(remarks_of(index).size()) - 1;
    return {0, (3 + more) * line_height(option) - 3 * more + 2 * kPadding};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    painter->save();
    const QRect card = option.rect;
    if (option.state.testFlag(QStyle::State_Selected)) {
      const bool has_focus = option.state.testFlag(QStyle::State_HasFocus);
      painter->fillRect(card, theme().tint(theme().accent, has_focus ? 0.2F : 0.12F));
      painter->fillRect(card.left(), card.top(), 4, card.height(), theme().accent);
    }
    painter->fillRect(card.left(), card.bottom(), card.width(), 1, theme().rule);

    QRect line(card.left() + 12, card.top() + kPadding, card.width() - 20, line_height(option));
    const auto write = [&](const QRect& rect, const QString& text, const QFont& font,
                           const QColor& colour) {
      painter->setFont(font);
      painter->setPen(colour);
      painter->drawText(rect, Qt::AlignVCenter,
                        painter->fontMetrics().elidedText(text, Qt::ElideRight, rect.width()));
    };
    const auto text = [&](int role) { return index.data(role).toString(); };
    const auto verdict = static_cast<Verdict>(index.data(FindingsModel::VerdictRole).toInt());
    const bool is_suppressed = index.data(FindingsModel::IsSuppressedRole).toBool();
    const int badge = qRound(
        paint_badge(*painter, QPointF(line.left(), line.center().y()), verdict_word(verdict),
                    theme().of(is_suppressed ? Verdict::Held : verdict), ui_font(0.85, true)));
    const QString number = QString("#%1").arg(index.row() + 1);
    const int number_width = option.fontMetrics.horizontalAdvance(number) + 2;
    write(line.adjusted(badge + 7, 0, -number_width, 0), text(FindingsModel::AmountRole),
          ui_font(1.05, true), theme().text);
    write(line.adjusted(line.width() - number_width, 0, 0, 0), number, ui_font(0.95), theme().dim);
    line.translate(0, line.height() + 1);
    write(line, text(FindingsModel::CulpritRole), ui_font(), theme().text);
    line.translate(0, line.height() - 2);
    for (const QString& remark : remarks_of(index)) {
      // The headline has the rest.
      const bool fits = QFontMetrics(ui_font(0.95)).horizontalAdvance(remark) <= line.width();
      write(line, fits ? remark : remark.section(" · ", 0, 0), ui_font(0.95), theme().dim);
      line.translate(0, line.height() - 3);
    }
    painter->restore();
  }

 private:
  static constexpr int kPadding = 7;

  static QStringList remarks_of(const QModelIndex& index) {
    QStringList remarks = index.data(FindingsModel::GrowthRole).toStringList();
    if (remarks.isEmpty() && index.data(FindingsModel::VerdictRole).toInt() != raw(Verdict::Held))
      remarks << index.data(FindingsModel::NatureRole).toString();
    const QString review = index.data(FindingsModel::ReviewRole).toString();
    return review.isEmpty() ? remarks : review.split(" · ") + remarks;
  }

  static int line_height(const QStyleOptionViewItem& option) {
    return option.fontMetrics.height() + 5;
  }
};

QString conclusion(const LeakReport& report) {
  if (!report.doubts.empty()) return to_qt(undecided(report));
  if (!report.has_leak() && has_suppressed_leak(report.findings))
    return "No leak but what is suppressed.";
  const auto is_harmless = [](const Finding& finding) {
    const bool grows = finding.growth && is_leak(finding.growth->trend);
    return finding.verdict == Verdict::Held || (finding.is_minor && !grows);
  };
  const bool has_only_owners = !report.findings.empty() && !report.findings.front().is_minor &&
                               std::ranges::all_of(report.findings, is_harmless);
  return has_only_owners ? "No leak found. These own the memory." : "";
}

QString what_is_folded(const Listing& listing) {
  QStringList parts;
  if (const std::string smaller = describe_folded(listing.report.folded); !smaller.empty())
    parts << to_qt(smaller);
  if (listing.unlisted_objects != 0)
    parts << to_qt("the holders of " + counted(listing.unlisted_objects, "more object"));
  const QString rest = parts.isEmpty() ? "" : "Not shown: " + parts.join(", ") + ".";
  return (to_qt(listing.working_memory) + "\n" + rest).trimmed();
}

}  // namespace

FindingsPanel::FindingsPanel(Session& session)
    : session_(session),
      title_(heading("Findings")),
      subject_(new Text("subject", ui_font(1, true))),
      back_(button("back", "← Back to Findings", [this] { session_.return_to_findings(); })),
      list_(new QListView),
      folded_(new Text("folded", ui_font(0.92), kDimRole)),
      list_minor_(button("minor", "", [this] {
        session_.list_minor_findings(!session_.lists_minor_findings());
      })) {
  list_->setObjectName("findings");
  list_->setAccessibleName("Findings");
  list_->setModel(new FindingsModel(session, this));
  list_->setItemDelegate(new FindingCard(this));
  list_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  list_->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
  setFocusProxy(list_);

  auto* footer = new QHBoxLayout;
  footer->addWidget(folded_, 1);
  footer->addWidget(list_minor_, 0, Qt::AlignRight);
  QVBoxLayout* column = column_in(this, 10);
  column->addWidget(back_, 0, Qt::AlignLeft);
  column->addWidget(title_);
  column->addWidget(subject_);
  column->addWidget(list_, 1);
  column->addLayout(footer);

  connect(&session, &Session::listed, this, &FindingsPanel::show_listing);
  connect(&session, &Session::selected, this, [this] {
    list_->setCurrentIndex(list_->model()->index(static_cast<int>(session_.selection()), 0));
  });
  connect(list_->selectionModel(), &QItemSelectionModel::currentChanged, this,
          [this](const QModelIndex& current) {
            if (current.isValid()) session_.select(current.row());
          });
}

void FindingsPanel::show_listing() {
  const Listing& listing = *session_.listing();
  const bool is_answer = !listing.subject.empty();
  title_->setText(is_answer ? "WHY IS THIS ALIVE?" : "FINDINGS");
  const bool has_doubts = !listing.report.doubts.empty();
  subject_->setForegroundRole(is_answer || has_doubts ? QPalette::WindowText : kGoodRole);
  // An early step may lack the leak that later ones have.
  const QString verdict = session_.is_before_last_step() ? "" : conclusion(listing.report);
  subject_->show_text(is_answer ? to_qt(shorten(listing.subject, 160)) : verdict);
  back_->setVisible(is_answer);
  folded_->show_text(what_is_folded(listing));
  list_minor_->setText(session_.lists_minor_findings() ? "Hide the Smaller" : "Show");
  list_minor_->setVisible(!is_answer &&
                          (session_.lists_minor_findings() || !folded_->text().isEmpty()));
}

}  // namespace unpin::gui
