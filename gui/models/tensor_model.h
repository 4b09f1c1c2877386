#pragma once

#include <QAbstractTableModel>

#include "models/session.h"
#include "models/tensor_table.h"

namespace unpin::gui {

/// The table of buffers. It is listed, filtered and sorted off the UI thread, and the rows are
/// swapped in when they are ready.
class TensorModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  explicit TensorModel(Session& session, QObject* parent = nullptr);

  /// Lists the buffers, unless that is done or under way.
  void load();
  bool is_loading() const;
  void set_filter(const QString& filter);
  void sort(int column, Qt::SortOrder order) override;

  /// Null until it is loaded.
  const TensorTable* table() const { return table_.get(); }
  const TensorSelection& selection() const { return selection_; }
  /// These take a row of the table, not of the model.
  QModelIndex index_of(uint32_t row) const;
  void ask_why(uint32_t row);
  void ask_why(const TensorSelection::Share& share);

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  void arrange();
  void set(std::shared_ptr<const TensorTable> table, TensorSelection selection);

  Session& session_;
  TensorQuery query_;
  std::shared_ptr<const TensorTable> listed_;  // may be ahead of table_, until it is arranged
  std::shared_ptr<const TensorTable> table_;
  TensorSelection selection_;
};

}  // namespace unpin::gui
