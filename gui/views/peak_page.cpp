#include "views/peak_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "models/strings.h"
#include "report/peak_wording.h"
#include "report/source_excerpt.h"
#include "report/text/text_report.h"
#include "report/wording.h"
#include "views/patch_card.h"

namespace unpin::gui {
namespace {

std::string shares_in_words(std::string_view title, std::span<const PeakShare> shares) {
  constexpr size_t kMostShares = 6;
  std::vector<std::string> parts;
  for (const PeakShare& share : shares.first(std::min(shares.size(), kMostShares)))
    parts.push_back(share.name + " " + format_bytes(share.bytes));
  return parts.empty() ? "" : fmt::format("{}: {}.\n", title, fmt::join(parts, ", "));
}

std::string source_at(const Snapshot& snapshot, const Location& site) {
  const Result<std::vector<SourceLine>> lines = source_around(site, snapshot.process.captured_at);
  std::string text = fmt::format("\n{}:{}\n", site.file, site.line);
  if (!lines) return text + lines.error().cause + "\n";
  for (const auto& [number, code] : *lines)
    text += fmt::format("{} {:>4}  {}\n", number == site.line ? "▶" : " ", number, code);
  return text;
}

}  // namespace

PeakPage::PeakPage(Session& session)
    : session_(session),
      model_(new PeakModel(session, this)),
      headline_(new Text("peak headline", ui_font(1.15, true))),
      remarks_(new Text("peak remarks")),
      chart_(new PeakChart(*model_)),
      fixes_(new QListView),
      lower_(new QWidget),
      subject_(new Text("peak subject")),
      details_(new QPlainTextEdit),
      beside_(new QVBoxLayout) {
  setFocusProxy(chart_);
  fixes_->setObjectName("peak fixes");
  fixes_->setAccessibleName("Fixes; tick one to redraw the curve");
  fixes_->setModel(model_);
  fixes_->setWordWrap(true);
  fixes_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  details_->setObjectName("peak details");
  details_->setAccessibleName("Path and source");
  details_->setReadOnly(true);
  details_->setFont(code_font(0.92));
  details_->setLineWrapMode(QPlainTextEdit::NoWrap);
  beside_->addWidget(fixes_, 1);
  auto* chosen = new QVBoxLayout;
  chosen->addWidget(subject_);
  chosen->addWidget(details_, 1);
  auto* row = new QHBoxLayout(lower_);
  row->setContentsMargins(0, 0, 0, 0);
  row->addLayout(beside_, 2);
  row->addLayout(chosen, 3);
  QVBoxLayout* column = column_in(this, 10);
  column->addWidget(headline_);
  column->addWidget(remarks_);
  column->addWidget(chart_, 4);
  column->addWidget(lower_, 5);
  column->addStretch();

  connect(model_, &PeakModel::modelReset, this, &PeakPage::show_report);
  connect(&session.jobs(), &Jobs::abandoned, this, &PeakPage::show_report);
  connect(&session, &Session::opened, this, [this] {
    if (isVisible()) model_->load();
    show_report();
  });
  connect(chart_, &PeakChart::chosen, this, &PeakPage::show_band);
  connect(fixes_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& index) { show_fix(index.row()); });
}

void PeakPage::showEvent(QShowEvent* /*event*/) {
  if (model_->report() != nullptr) return;
  model_->load();
  show_report();
}

void PeakPage::show_report() {
  const PeakReport* report = model_->report();
  chart_->setVisible(report != nullptr);
  lower_->setVisible(report != nullptr);
  if (report == nullptr) {
    const Result<> has = session_.is_open() ? check_has_timeline(session_.snapshot()) : Result<>();
    headline_->show_text("");
    return remarks_->show_text(!has ? to_qt(has.error().cause + " " + has.error().remedy)
                               : model_->is_loading()
                                   ? "Weighing the changes…"
                                   : "Cancelled. Return to this tab to try again.");
  }
  headline_->show_text(
      to_qt(headline_of(*report) + (report->line ? ", at " + short_location(*report->line) : "")));
  std::vector<std::string> notes = report->warnings;
  notes.push_back(report->fixes.empty()
                      ? nothing_needless(*report)
                      : "Click a band for its path, or tick a fix to redraw the curve.");
  remarks_->show_text(to_qt(shares_in_words("By role", report->roles) +
                            shares_in_words("By module", report->modules) +
                            fmt::to_string(fmt::join(notes, " "))));
  fixes_->setVisible(!report->fixes.empty());
  if (report->fixes.empty()) return show_band(0);
  fixes_->setCurrentIndex(model_->index(0));
}

void PeakPage::show_band(int band) {
  const PeakReport& report = *model_->report();
  fixes_->selectionModel()->clear();
  chart_->mark(band);
  if (static_cast<size_t>(band) + 1 >= report.bands)
    return show_details("Smaller holders, and blocks that are not alive at the peak.", {}, {},
                        nullptr);
  const PeakHolder& holder = report.holders[band];
  show_details(fmt::format("{}: {} in {} at the peak.", holder.name, format_bytes(holder.bytes),
                           counted(holder.blocks, "block")),
               holder.trace,
               holder.allocated_at ? std::vector{*holder.allocated_at} : std::vector<Location>(),
               nullptr);
}

void PeakPage::show_fix(int index) {
  if (index < 0) return;
  const PeakFix& fix = model_->report()->fixes[index];
  chart_->mark(-1);
  show_details(fix.fix.advice + " " + why_less(*model_->report(), fix), fix.trace, fix.fix.sites(),
               fix.fix.patch);
}

void PeakPage::show_details(const std::string& text, const std::optional<Trace>& trace,
                            const std::vector<Location>& sites,
                            const std::shared_ptr<const Patch>& patch) {
  const Snapshot& snapshot = session_.snapshot();
  subject_->show_text(to_qt(text));
  std::string lines = trace ? traces_to_text(snapshot, {.traces = {*trace}}) : "";
  for (const Location& site : sites) lines += source_at(snapshot, site);
  details_->setPlainText(to_qt(lines));
  delete std::exchange(patch_, patch ? new PatchCard(patch) : nullptr);
  if (patch_ != nullptr) beside_->addWidget(patch_);
}

}  // namespace unpin::gui
