#pragma once

#include <QAbstractListModel>

#include "analysis/peak/peak_report.h"
#include "models/session.h"

namespace unpin::gui {

/// The fixes of a peak, each with a box to tick, and the curve that the ticked ones would give.
class PeakModel : public QAbstractListModel {
  Q_OBJECT

 public:
  PeakModel(Session& session, QObject* parent);

  /// Works the report out, if the snapshot has a timeline and that has not been done.
  void load();
  bool is_loading() const;
  /// Null until then.
  const PeakReport* report() const { return report_.get(); }
  const Curve& curve() const { return curve_; }
  /// With no fix.
  uint64_t high() const { return high_; }

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  bool setData(const QModelIndex& index, const QVariant& value, int role) override;
  Qt::ItemFlags flags(const QModelIndex& index) const override;

 Q_SIGNALS:
  void curve_changed();

 private:
  void set(std::shared_ptr<const PeakReport> report, Curve curve);

  Session& session_;
  std::shared_ptr<const PeakReport> report_;
  std::vector<size_t> cuts_;
  Curve curve_;
  uint64_t high_ = 0;
};

}  // namespace unpin::gui
