#include "models/breakdown_model.h"

#include <QFont>
#include <array>

#include "models/strings.h"

namespace unpin::gui {

int BreakdownModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(rows_.size());
}

int BreakdownModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : ColumnCount;
}

QVariant BreakdownModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Row& row = rows_[index.row()];
  if (role == kShareRole && row.share) return *row.share;
  if (role == kIsLeakRole) return row.is_leak;
  if (role == Qt::TextAlignmentRole && index.column() == Bytes)
    return int{Qt::AlignRight | Qt::AlignVCenter};
  if (role == Qt::FontRole && row.is_heading) {
    QFont bold;
    bold.setBold(true);
    return bold;
  }
  if (role != Qt::DisplayRole) return {};
  const std::array<std::string, ColumnCount> cells{
      std::string(size_t{4} * row.depth, ' ') + row.what, row.bytes, "", row.source};
  return to_qt(cells[index.column()]);
}

QVariant BreakdownModel::headerData(int section, Qt::Orientation orientation, int role) const {
  constexpr std::array<const char*, ColumnCount> kTitles{"What", "Bytes", "Share", "Source"};
  if (orientation != Qt::Horizontal || role != Qt::DisplayRole) return {};
  return kTitles.at(section);
}

}  // namespace unpin::gui
