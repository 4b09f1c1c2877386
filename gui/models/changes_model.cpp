#include "models/changes_model.h"

#include "models/step_series.h"
#include "models/strings.h"
#include "report/growth_wording.h"

namespace unpin::gui {

ChangesModel::ChangesModel(Session& session, QObject* parent)
    : QAbstractTableModel(parent), session_(session) {
  connect(&session, &Session::step_chosen, this, &ChangesModel::read_step);
  connect(&session, &Session::opened, this, [this] {
    if (!session_.is_changing_step()) read_step();
  });
}

void ChangesModel::read_step() {
  beginResetModel();
  changes_.clear();
  if (const StepSeries* series = session_.series())
    changes_ = series->steps()[session_.step()].changes;
  endResetModel();
}

void ChangesModel::show_holder(int row) {
  if (row >= 0 && row < rowCount()) session_.show_holder(changes_[row]);
}

int ChangesModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(changes_.size());
}

int ChangesModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : ColumnCount;
}

QVariant ChangesModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Change& change = changes_[index.row()];
  switch (role) {
    case Qt::DisplayRole:
      return to_qt(index.column() == Amount ? amount_of(change) : name_of(change));
    case Qt::ToolTipRole:
      return plain_tooltip(to_qt(describe_change(change)) + "\nDouble-click to see what holds it.");
    case Qt::TextAlignmentRole: return headerData(index.column(), Qt::Horizontal, role);
    default: return {};
  }
}

QVariant ChangesModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
  if (role == Qt::DisplayRole) return section == Amount ? "Added " : " Held by";
  if (role != Qt::TextAlignmentRole) return {};
  return (Qt::AlignVCenter | (section == Amount ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

}  // namespace unpin::gui
