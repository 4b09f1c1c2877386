#include "models/tensor_model.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "models/strings.h"

namespace unpin::gui {
namespace {

constexpr auto kListTensors = "tensors", kArrange = "tensor order";

}  // namespace

TensorModel::TensorModel(Session& session, QObject* parent)
    : QAbstractTableModel(parent), session_(session) {
  connect(&session, &Session::opened, this, [this] {
    listed_.reset();
    set(nullptr, {});
  });
}

bool TensorModel::is_loading() const {
  return session_.jobs().is_running(kListTensors) || session_.jobs().is_running(kArrange);
}

void TensorModel::load() {
  if (table_ || !session_.is_open() || is_loading()) return;
  if (listed_) return arrange();
  session_.jobs().start(
      kListTensors, Jobs::Lane::RetentionGraph,
      [findings = session_.findings()] { return std::make_shared<const TensorTable>(*findings); },
      [this](std::shared_ptr<const TensorTable> table) {
        listed_ = std::move(table);
        arrange();
      });
}

void TensorModel::arrange() {
  if (!listed_) return;
  session_.jobs().start(
      kArrange, Jobs::Lane::Free,
      [table = listed_, query = query_] { return select_rows(*table, query, Jobs::progress()); },
      [this](TensorSelection selection) { set(listed_, std::move(selection)); });
}

void TensorModel::set(std::shared_ptr<const TensorTable> table, TensorSelection selection) {
  beginResetModel();
  table_ = std::move(table);
  selection_ = std::move(selection);
  endResetModel();
}

void TensorModel::set_filter(const QString& filter) {
  query_.filter = filter.toStdString();
  arrange();
}

void TensorModel::sort(int column, Qt::SortOrder order) {
  if (column < 0 || column >= kTensorColumns) return;
  query_.column = static_cast<TensorColumn>(column);
  query_.descending = order == Qt::DescendingOrder;
  arrange();
}

QModelIndex TensorModel::index_of(uint32_t row) const {
  return index(static_cast<int>(std::ranges::find(selection_.rows, row) - selection_.rows.begin()),
               0);
}

void TensorModel::ask_why(uint32_t row) { session_.ask_why(table_->list.rows[row].shown); }

void TensorModel::ask_why(const TensorSelection::Share& share) {
  session_.ask_why(fmt::format("{} of {}", counted(share.rows.size(), "buffer"),
                               table_->owners[share.owner].name),
                   [table = table_, rows = share.rows](const Snapshot&) {
                     std::vector<NodeId> nodes;
                     nodes.reserve(rows.size());
                     for (const uint32_t row : rows)
                       nodes.push_back(table->list.rows[row].buffer->node);
                     std::ranges::sort(nodes);
                     return nodes;
                   });
}

int TensorModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(selection_.rows.size());
}

int TensorModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : kTensorColumns;
}

QVariant TensorModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  if (role == Qt::TextAlignmentRole) return headerData(index.column(), Qt::Horizontal, role);
  if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
  const QString text =
      to_qt(table_->cell(selection_.rows[index.row()], static_cast<TensorColumn>(index.column())));
  return role == Qt::DisplayRole ? text : plain_tooltip(text);
}

QVariant TensorModel::headerData(int section, Qt::Orientation orientation, int role) const {
  constexpr auto kTitles = std::to_array(
      {"Bytes", "Device", "Verdict", "Type", "dtype", "Shape", "Address", "Held as", "Made at"});
  if (orientation != Qt::Horizontal || section < 0 || section >= kTensorColumns) return {};
  if (role == Qt::DisplayRole) return kTitles[section];
  if (role != Qt::TextAlignmentRole) return {};

  return (Qt::AlignVCenter | (section == 0 ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

}  // namespace unpin::gui
