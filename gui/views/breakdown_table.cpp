#include "views/breakdown_table.h"

#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>

#include "views/widgets.h"

namespace unpin::gui {
namespace {

class ShareBar : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  void paint(QPainter* painter, const QStyleOptionViewItem& option,
             const QModelIndex& index) const override {
    QStyledItemDelegate::paint(painter, option, index);
    const QVariant share = index.data(BreakdownModel::kShareRole);
    if (!share.isValid()) return;
    QRectF bar = QRectF(option.rect).adjusted(8, 6, -8, -6);
    painter->fillRect(bar, theme().tint(theme().dim, 0.15F));
    if (share.toDouble() == 0) return;
    bar.setWidth(std::max(1.0, bar.width() * share.toDouble()));
    painter->fillRect(
        bar, index.data(BreakdownModel::kIsLeakRole).toBool() ? theme().cut : theme().accent);
  }
};

}  // namespace

QTableView* breakdown_table(const char* name, BreakdownModel* model) {
  QTableView* table = row_table(name, model);
  table->setItemDelegateForColumn(BreakdownModel::Share, new ShareBar(table));
  size_columns(*table, {40, 10, 22, 16});
  table->horizontalHeader()->setStretchLastSection(false);
  table->horizontalHeader()->setSectionResizeMode(BreakdownModel::What, QHeaderView::Stretch);
  return table;
}

}  // namespace unpin::gui
