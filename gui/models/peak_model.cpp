#include "models/peak_model.h"

#include <fmt/format.h>

#include "models/strings.h"
#include "patch/peak_patches.h"
#include "report/peak_wording.h"

namespace unpin::gui {
namespace {

constexpr auto kExplainPeak = "peak", kRedraw = "peak curve";

}  // namespace

PeakModel::PeakModel(Session& session, QObject* parent)
    : QAbstractListModel(parent), session_(session) {
  connect(&session, &Session::opened, this, [this] {
    for (const char* job : {kExplainPeak, kRedraw}) session_.jobs().drop(job);
    set(nullptr, {});
  });
}

bool PeakModel::is_loading() const { return session_.jobs().is_running(kExplainPeak); }

void PeakModel::load() {
  if (report_ || !session_.is_open() || !session_.snapshot().timeline || is_loading()) return;
  session_.jobs().start(
      kExplainPeak, Jobs::Lane::RetentionGraph,
      [analysis = session_.findings()->analysis] {
        const Snapshot& snapshot = *analysis->snapshot;
        const auto report = std::make_shared<PeakReport>(explain_peak(analysis->retention));
        Rewriter rewriter(snapshot.process, "", Jobs::progress());
        add_peak_patches(snapshot, *report, rewriter, Rewriter::Wanted::Safe);
        return std::pair(report, curve_of(snapshot, *report));
      },
      [this](std::pair<std::shared_ptr<PeakReport>, Curve> found) {
        set(std::move(found.first), std::move(found.second));
      });
}

void PeakModel::set(std::shared_ptr<const PeakReport> report, Curve curve) {
  beginResetModel();
  report_ = std::move(report);
  cuts_.clear();
  curve_ = std::move(curve);
  high_ = curve_.high;
  endResetModel();
  Q_EMIT curve_changed();
}

int PeakModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() || !report_ ? 0 : static_cast<int>(report_->fixes.size());
}

QVariant PeakModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const auto row = static_cast<size_t>(index.row());
  if (role == Qt::CheckStateRole)
    return std::ranges::count(cuts_, row) != 0 ? Qt::Checked : Qt::Unchecked;
  if (role != Qt::DisplayRole) return {};
  const PeakFix& fix = report_->fixes[row];
  return to_qt(fmt::format("Fix {} {}: {}", row + 1, effect_of(*report_, fix), labels_of(fix)));
}

bool PeakModel::setData(const QModelIndex& index, const QVariant& value, int role) {
  if (!index.isValid() || role != Qt::CheckStateRole) return false;
  std::erase(cuts_, static_cast<size_t>(index.row()));
  if (value.toInt() == Qt::Checked) cuts_.push_back(index.row());
  Q_EMIT dataChanged(index, index, {role});
  session_.jobs().start(
      kRedraw, Jobs::Lane::Free,
      [snapshot = session_.findings()->analysis->snapshot, report = report_, cuts = cuts_] {
        return curve_of(*snapshot, *report, cuts);
      },
      [this](Curve curve) {
        curve_ = std::move(curve);
        Q_EMIT curve_changed();
      });
  return true;
}

Qt::ItemFlags PeakModel::flags(const QModelIndex& index) const {
  return QAbstractListModel::flags(index) |
         (index.isValid() ? Qt::ItemIsUserCheckable : Qt::NoItemFlags);
}

}  // namespace unpin::gui
