#include "views/graph_page.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMenu>
#include <QSettings>
#include <QToolButton>

#include <fmt/ranges.h>
#include "base/text.h"
#include "models/list_models.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/native_wording.h"
#include "report/text/text_report.h"
#include "report/wording.h"
#include "views/export.h"

namespace unpin::gui {
namespace {

constexpr auto kDraw = "draw";
constexpr int kUsualLayoutSeconds = 10;

class Legend final : public QWidget {
 public:
  explicit Legend(const GraphView& view) : view_(view) {
    setObjectName("legend");
    QSizePolicy policy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    policy.setHeightForWidth(true);
    setSizePolicy(policy);
  }

  int heightForWidth(int width) const override { return lay_out(nullptr, width); }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.fillRect(0, 0, width(), 1, theme().rule);
    painter.setRenderHint(QPainter::Antialiasing);
    painter.translate(kMargin, kMargin / 2);
    lay_out(&painter, width());
  }

 private:
  static constexpr qreal kMargin = 12;

  int lay_out(QPainter* painter, int width) const {
    if (view_.drawing() == nullptr) return 0;
    return qRound(kMargin + paint_legend(painter, view_.fonts(), view_.drawing()->diagram,
                                         width - 2 * kMargin));
  }

  const GraphView& view_;
};

class VerdictBadge final : public QWidget {
 public:
  explicit VerdictBadge(Session& session) : session_(session), font_(ui_font(1.2, true)) {
    connect(&session, &Session::selected, this, [this] {
      if (session_.finding() == nullptr) return;
      setAccessibleName(verdict_word(session_.finding()->verdict));
      setFixedSize(QFontMetrics(font_).size(0, accessibleName()) + QSize(14, 6));
      update();
    });
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    if (session_.finding() == nullptr) return;
    QPainter painter(this);
    paint_badge(painter, {0, height() / 2.0}, accessibleName(),
                theme().of(session_.finding()->verdict), font_);
  }

 private:
  Session& session_;
  QFont font_;
};

QString meaning_of(const Snapshot& snapshot, const Finding& finding) {
  const bool is_root = !finding.targets.empty() && finding.fixes.empty() &&
                       snapshot.has(finding.targets[0], NodeFlag::Root);
  if (is_root) return "a root: the interpreter itself keeps it";
  QString nature = to_qt(nature_of(snapshot, finding));
  if (finding.growth) return nature;
  if (finding.verdict == Verdict::Suspect)
    return nature + " · often a leak, but one snapshot cannot show growth";
  return finding.verdict == Verdict::Held ? nature + " · not known to leak" : nature;
}

}  // namespace

GraphPage::GraphPage(Session& session)
    : session_(session),
      amount_(new Text("amount", ui_font(1.5, true))),
      nature_(new Text("nature", ui_font(1.02), kDimRole)),
      growth_(new Text("growth", ui_font(1.02))),
      pages_(new QStackedWidget),
      view_(new GraphView),
      legend_(new Legend(*view_)),
      no_findings_(new Notice("no findings")),
      given_back_(new Notice("given back")),
      layout_error_(new Notice("layout error")),
      traces_(new QPlainTextEdit) {
  setBackgroundRole(QPalette::Base);
  setAutoFillBackground(true);
  setFocusProxy(view_);
  list_minor_ = no_findings_->add_button("list minor", "Show Smaller Findings",
                                         [this] { session_.list_minor_findings(true); });
  pages_->addWidget(view_);
  pages_->addWidget(no_findings_);
  given_back_->add_button("peak", "Go to Its Peak", [this] { go_to_peak(); });
  pages_->addWidget(given_back_);
  pages_->addWidget(blocks_);
  pages_->addWidget(fallback_ = make_fallback());
  QVBoxLayout* column = column_in(this);
  column->addWidget(header_ = make_header());
  column->addWidget(pages_, 1);
  column->addWidget(legend_);

  connect(&session, &Session::selected, this, &GraphPage::show_selection);
  for (const auto signal : {&Session::fix_chosen, &Session::cuts_changed, &Session::predicted})
    connect(&session, signal, this, &GraphPage::update_marks);
  connect(&session.jobs(), &Jobs::abandoned, this, [this](const std::string& job) {
    if (job == kDraw) show_without_graph({"The graph was not drawn.", "Its layout was stopped."});
  });
  connect(view_, &GraphView::arrow_chosen, this, &GraphPage::toggle);
  connect(view_, &GraphView::box_opened, this,
          [this](const Box& box) { box.fold ? unfold(box) : bring_in_holders(box); });
  connect(view_, &GraphView::menu_wanted, this, &GraphPage::show_menu);
}

QWidget* GraphPage::make_header() {
  auto* line = new QHBoxLayout;
  line->setSpacing(2);
  line->addWidget(new VerdictBadge(session_));
  line->addSpacing(8);
  line->addWidget(amount_, 1);
  const auto add_tool = [&](const QString& caption, const QString& tip, auto action) {
    auto* tool = new QToolButton;
    tool->setText(caption);
    tool->setToolTip(tip);
    tool->setAccessibleName(tip);
    tool->setAutoRaise(true);
    tool->setFocusPolicy(Qt::NoFocus);
    connect(tool, &QToolButton::clicked, this, action);
    line->addWidget(tool);
  };
  add_tool("−", "Zoom out", [this] { view_->zoom_by(0.8); });
  add_tool("+", "Zoom in", [this] { view_->zoom_by(1.25); });
  add_tool("Fit", "Fit the graph in the window", [this] { view_->fit(); });
  auto* header = new QWidget;
  QVBoxLayout* column = column_in(header, 12);
  column->setContentsMargins(14, 12, 8, 4);
  column->addLayout(line);
  column->addWidget(nature_);
  column->addWidget(growth_);
  return header;
}

QWidget* GraphPage::make_fallback() {
  layout_error_->add_button("draw again", "Try Again", [this] { draw(); });
  traces_->setObjectName("traces");
  traces_->setReadOnly(true);
  traces_->setFont(code_font());
  traces_->setLineWrapMode(QPlainTextEdit::NoWrap);
  auto* page = new QWidget;
  QVBoxLayout* column = column_in(page, 12);
  column->addWidget(layout_error_, 2);
  column->addWidget(traces_, 3);
  return page;
}

void GraphPage::show_selection() {
  const Finding* finding = session_.finding();
  header_->setVisible(finding != nullptr);
  unfolding_ = {};
  error_.reset();
  view_->show_drawing(nullptr);
  if (finding == nullptr) return show_no_findings();
  amount_->setText(to_qt(amount_of(session_.snapshot(), *finding)));
  nature_->setText(meaning_of(session_.snapshot(), *finding));
  growth_->show_text(growth_lines(*finding).join('\n'));
  // Of one object, every direct holder is part of the answer.
  if (session_.listing()->node != NodeId::None && !finding->traces.empty()) {
    const NodeId end = finding->traces.front().end();
    if (!session_.snapshot().has(end, NodeFlag::Root)) unfolding_.holders_of.push_back(end);
  }
  draw();
}

void GraphPage::show_no_findings() {
  session_.jobs().drop(kDraw);
  const LeakReport& report = session_.findings()->report;
  const QString working = to_qt(session_.findings()->working_memory);
  const bool has_minor = !describe_folded(report.folded).empty() || !working.isEmpty();
  const QString buffers = report.devices.empty() ? "This snapshot has no tensor or other buffer."
                          : !working.isEmpty()
                              ? working
                              : "Nothing keeps " + to_qt(format_bytes(LeakOptions().min_bytes)) +
                                    " or more alive. The Tensors tab lists every buffer.";
  if (session_.is_before_last_step()) {
    no_findings_->set("No finding at this step", buffers + "\nThe last step has the verdict.");
  } else if (!report.doubts.empty()) {
    no_findings_->set("Undecided",
                      buffers + "\n" + to_qt(fmt::to_string(fmt::join(report.doubts, "\n"))));
  } else {
    no_findings_->set("No leak found",
                      buffers + "\nIf memory grows, take another snapshot when it has grown.");
  }
  list_minor_->setVisible(has_minor);
  legend_->hide();
  pages_->setCurrentWidget(no_findings_);
}

void GraphPage::show_given_back(const Finding& finding) {
  session_.jobs().drop(kDraw);
  given_back_->set("It holds nothing at this step",
                   to_qt("Step " + format_count(finding.growth->peak_step) + " has its graph."));
  legend_->hide();
  pages_->setCurrentWidget(given_back_);
}

void GraphPage::show_blocks(const Finding& finding) {
  session_.jobs().drop(kDraw);
  std::vector<std::string> lines = describe_blocks(finding);
  if (finding.origin) {
    lines.emplace_back();
    std::ranges::move(describe_frames(*finding.origin), std::back_inserter(lines));
  }
  blocks_->set(
      to_qt(finding.origin ? heading_of_origin(finding) : "No object leads to these blocks"),
      to_qt(fmt::to_string(fmt::join(lines, "\n"))));
  legend_->hide();
  pages_->setCurrentWidget(blocks_);
}

void GraphPage::go_to_peak() {
  const std::vector<Step>& steps = session_.series()->steps();
  session_.go_to_step(
      std::ranges::find(steps, session_.finding()->growth->peak_step, &Step::number) -
      steps.begin());
}

void GraphPage::draw(std::optional<NodeId> around) {
  const Finding* finding = session_.finding();
  if (finding == nullptr) return;
  if (finding->is_native()) return show_blocks(*finding);
  if (finding->growth && finding->targets.empty()) return show_given_back(*finding);
  const std::chrono::seconds limit(
      QSettings().value("layout_seconds", kUsualLayoutSeconds).toInt());
  const auto work = [listing = session_.listing(), finding, unfolding = unfolding_,
                     fonts = view_->fonts(), limit] {
    Jobs::progress().at("drawing");
    Diagram diagram = make_diagram(listing->analysis->retention, *finding, unfolding);
    return place(diagram, measure_diagram(diagram, fonts), limit, Jobs::progress())
        .map([&](Placement placement) {
          return std::make_shared<const Drawing>(Drawing{std::move(diagram), std::move(placement)});
        });
  };
  session_.jobs().start(kDraw, Jobs::Lane::Free, work,
                        [this, around](const Result<std::shared_ptr<const Drawing>>& drawing) {
                          drawing ? show_drawing(*drawing, around)
                                  : show_without_graph(drawing.error());
                        });
}

void GraphPage::show_drawing(std::shared_ptr<const Drawing> drawing, std::optional<NodeId> around) {
  const Diagram& diagram = drawing->diagram;
  if (diagram.is_full) {
    Q_EMIT session_.reported(
        "The graph is as large as can be laid out. View ▸ Fold All makes room.");
  } else if (around && view_->drawing() != nullptr &&
             view_->drawing()->diagram.arrows.size() == diagram.arrows.size()) {
    Q_EMIT session_.reported("Nothing else holds it.");
  }
  std::vector<NodeId> watched;
  for (const Box& box : diagram.boxes) watched.insert(watched.end(), {box.node, box.buffer_node});
  error_.reset();
  pages_->setCurrentWidget(view_);
  update_marks();
  view_->show_drawing(std::move(drawing), around);
  legend_->show();
  legend_->updateGeometry();
  legend_->update();
  session_.watch(std::move(watched));
}

void GraphPage::show_without_graph(const Error& error) {
  error_ = error;
  view_->show_drawing(nullptr);
  layout_error_->set(error);
  traces_->setPlainText(to_qt(traces_to_text(session_.snapshot(), *session_.finding())));
  legend_->hide();
  pages_->setCurrentWidget(fallback_);
}

void GraphPage::update_marks() {
  Marks marks{session_.chosen_fix(), session_.cuts()};
  if (const Prediction* prediction = session_.prediction()) marks.released = prediction->released;
  view_->set_marks(std::move(marks));
}

void GraphPage::toggle(const Arrow& arrow) {
  if (!arrow.cuts) {
    Q_EMIT session_.reported(arrow.is_weak()
                                 ? "A weak edge keeps nothing alive, so it needs no cut."
                                 : "This reference cannot be changed from Python.");
  } else if (is_cut(arrow, session_.cuts())) {
    session_.change_cuts({}, {*arrow.cuts, arrow.twin.value_or(*arrow.cuts)});
  } else {
    session_.change_cuts({*arrow.cuts}, {});
  }
}

void GraphPage::unfold(const Box& box) {
  ++unfolding_.times[*box.fold];
  draw(box.node);
}

void GraphPage::bring_in_holders(const Box& box) {
  if (box.node == NodeId::None) return;
  if (std::ranges::find(unfolding_.holders_of, box.node) == unfolding_.holders_of.end())
    unfolding_.holders_of.push_back(box.node);
  draw(box.node);
}

void GraphPage::fold_all() {
  unfolding_ = {};
  draw();
}

void GraphPage::ask_why_of_selection() {
  const Piece* piece = view_->selected_piece();
  if (piece != nullptr && piece->box() != nullptr && piece->box()->node != NodeId::None) {
    session_.ask_why(piece->box()->node);
  } else {
    Q_EMIT session_.reported("Select an object first.");
  }
}

void GraphPage::show_menu(const QPoint& position) {
  auto* menu = new QMenu(this);
  menu->setObjectName("graph menu");
  menu->setAttribute(Qt::WA_DeleteOnClose);
  // Its entries speak of this drawing.
  connect(&session_, &Session::selected, menu, &QMenu::close);
  const Piece* piece = view_->selected_piece();
  if (piece != nullptr && piece->box() != nullptr) {
    const Box box = *piece->box();
    if (box.fold) menu->addAction("&Unfold", this, [this, box] { unfold(box); });
    if (box.node != NodeId::None) {
      menu->addAction("Bring In Its &Holders", this, [this, box] { bring_in_holders(box); });
      menu->addAction("&Why Is This Alive?", this, [this, box] { session_.ask_why(box.node); });
      menu->addAction("Copy &Address", this, [address = session_.snapshot().address[box.node]] {
        QGuiApplication::clipboard()->setText(to_qt(format_address(address)));
      });
    }
  } else if (piece != nullptr && piece->arrow()->cuts) {
    const Arrow arrow = *piece->arrow();
    menu->addAction(is_cut(arrow, session_.cuts()) ? "&Restore" : "&Cut", this,
                    [this, arrow] { toggle(arrow); });
    menu->addAction("Copy &Name", this,
                    [arrow] { QGuiApplication::clipboard()->setText(to_qt(arrow.cuts->label)); });
  }
  menu->addSeparator();
  menu->addAction("&Fit", view_, &GraphView::fit);
  menu->addAction("F&old All", this, &GraphPage::fold_all)->setEnabled(!unfolding_.empty());
  menu->popup(position);
}

Result<> GraphPage::export_to(const QString& path) const {
  QString title;
  QString advice = nature_->text();
  if (const Finding* finding = session_.finding()) {
    title = verdict_word(finding->verdict) + "  " + amount_->text();
    if (!growth_->text().isEmpty()) advice += '\n' + growth_->text();
    if (!finding->fixes.empty() && !is_owner(*finding))
      advice += "\nFix: " + to_qt(finding->fixes[session_.chosen_fix()].advice);
  }
  return export_view(*view_, title, advice, path);
}

}  // namespace unpin::gui
