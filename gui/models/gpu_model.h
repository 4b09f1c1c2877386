#pragma once

#include <QAbstractTableModel>

#include "analysis/gpu/gpu_report.h"
#include "models/session.h"

namespace unpin::gui {

/// For each device: its name, the lines of its breakdown, and its largest holders.
class GpuModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  enum Column { What, Bytes, Share, From, ColumnCount };
  /// Of the device, from 0 to 1; absent for a heading or an unknown figure.
  static constexpr int kShareRole = Qt::UserRole, kIsLeakRole = Qt::UserRole + 1;

  explicit GpuModel(Session& session, QObject* parent = nullptr);

  /// Works out the breakdown, unless that is done or under way.
  void load();
  bool is_loading() const;
  /// Null until it is loaded.
  const GpuReport* report() const { return report_.get(); }
  /// Does nothing unless the row is a holder's.
  void ask_why(int row);

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  struct Row {
    std::string what;
    std::string bytes;
    std::string source;
    std::optional<double> share;
    uint32_t depth = 0;
    bool is_heading = false;
    bool is_leak = false;
    const DeviceHolder* holder = nullptr;
  };

  void set(std::shared_ptr<const GpuReport> report);
  void add_rows(const DeviceAccount& account);

  Session& session_;
  std::shared_ptr<const GpuReport> report_;
  std::vector<Row> rows_;
};

}  // namespace unpin::gui
