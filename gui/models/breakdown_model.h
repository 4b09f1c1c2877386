#pragma once

#include <QAbstractTableModel>
#include <optional>
#include <string>
#include <vector>

namespace unpin::gui {

/// Indented figures, each with its share of a whole.
class BreakdownModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  enum Column { What, Bytes, Share, From, ColumnCount };
  /// Of the whole, from 0 to 1; absent for a heading or an unknown figure.
  static constexpr int kShareRole = Qt::UserRole, kIsLeakRole = Qt::UserRole + 1;

  using QAbstractTableModel::QAbstractTableModel;

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 protected:
  struct Row {
    std::string what;
    std::string bytes;
    std::string source;
    std::optional<double> share;
    uint32_t depth = 0;
    bool is_heading = false;
    bool is_leak = false;
  };

  std::vector<Row> rows_;
};

}  // namespace unpin::gui
