#pragma once

#include <QAbstractTableModel>

#include "models/session.h"

namespace unpin::gui {

/// What each holder gained or lost in the chosen step.
class ChangesModel : public QAbstractTableModel {
 public:
  enum Column { Amount, Holder, ColumnCount };

  explicit ChangesModel(Session& session, QObject* parent = nullptr);

  void show_holder(int row);

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  void read_step();

  Session& session_;
  std::vector<Change> changes_;
};

}  // namespace unpin::gui
