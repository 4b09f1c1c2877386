#include "models/host_model.h"

#include "analysis/host/host_lines.h"
#include "base/text.h"
#include "report/gpu_wording.h"
#include "report/growth_wording.h"
#include "report/host_wording.h"

namespace unpin::gui {
namespace {

constexpr auto kAccountForHost = "host";
constexpr size_t kHoldersOfEachRow = 5;

/// " (+4.0 MiB since the warm-up)", or nothing if the line hardly moved.
std::string movement_of(const BreakdownLine& line, const BreakdownChange& change) {
  constexpr int64_t kLeastShown = 1 << 20;
  const auto same = std::ranges::find(change.lines, line.id, &BreakdownLine::id);
  if (same == change.lines.end()) return {};
  const auto added = static_cast<int64_t>(line.bytes.value_or(0) -
                                          change.before[same - change.lines.begin()].value_or(0));
  return std::abs(added) < kLeastShown ? "" : " (" + signed_bytes(added) + " since the warm-up)";
}

}  // namespace

HostModel::HostModel(Session& session, QObject* parent)
    : BreakdownModel(parent), session_(session) {
  connect(&session, &Session::opened, this, [this] {
    session_.jobs().drop(kAccountForHost);
    set(nullptr);
  });
}

bool HostModel::is_loading() const { return session_.jobs().is_running(kAccountForHost); }

void HostModel::load() {
  if (report_ || !session_.is_open() || !session_.snapshot().host || is_loading()) return;
  session_.jobs().start(
      kAccountForHost, Jobs::Lane::RetentionGraph,
      [analysis = session_.findings()->analysis] {
        return std::make_shared<const HostReport>(
            account_for_host(analysis->retention, kHoldersOfEachRow));
      },
      [this](std::shared_ptr<const HostReport> report) { set(std::move(report)); });
}

void HostModel::set(std::shared_ptr<const HostReport> report) {
  beginResetModel();
  report_ = std::move(report);
  rows_.clear();
  lines_.clear();
  if (report_) {
    const StepSeries* series = session_.series();
    const BreakdownChange change =
        series != nullptr && series->host_at_baseline()
            ? compare_hosts(*series->host_at_baseline(), *session_.snapshot().host)
            : BreakdownChange();
    for (const BreakdownLine& line : lines_worth_showing(report_->lines)) add_rows(line, change);
  }
  endResetModel();
}

void HostModel::add_rows(const BreakdownLine& line, const BreakdownChange& change) {
  const auto share = [&](uint64_t bytes) {
    return static_cast<double>(bytes) /
           static_cast<double>(std::max({report_->resident_bytes, bytes, uint64_t{1}}));
  };
  const bool is_abnormal = is_under_a_cause(*report_, line.id);
  rows_.push_back({.what = line.label + movement_of(line, change),
                   .bytes = amount_of(line),
                   .source = line.source,
                   .share = line.bytes ? std::optional(share(*line.bytes)) : std::nullopt,
                   .depth = line.depth,
                   .is_heading = line.depth <= 1,
                   .is_leak = is_abnormal});
  for (const HostHolder& holder : report_->holders) {
    if (holder.line != line.id) continue;
    rows_.push_back({.what = "· " + describe_holder(holder),
                     .bytes = format_bytes(holder.bytes),
                     .share = share(holder.bytes),
                     .depth = line.depth + 1,
                     .is_leak = is_abnormal});
  }
  lines_.resize(rows_.size(), line.id);
}

int HostModel::row_of(const std::string& line) const {
  return static_cast<int>(std::ranges::find(lines_, line) - lines_.begin());
}

}  // namespace unpin::gui
