#include "views/table_pages.h"

#include <QHeaderView>
#include <QSplitter>

#include "base/text.h"
#include "models/strings.h"

namespace unpin::gui {
namespace {

const QString kWhy = "Why Is This Alive?";

QHBoxLayout* top_row() {
  auto* row = new QHBoxLayout;
  row->setContentsMargins(10, 8, 10, 8);
  row->setSpacing(10);
  return row;
}

}  // namespace

TensorsPage::TensorsPage(Session& session)
    : session_(session),
      model_(new TensorModel(session, this)),
      filter_(new QLineEdit),
      summary_(new Text("tensor summary", ui_font(), kDimRole)),
      treemap_(new TreemapView(*model_)),
      table_(row_table("tensors", model_)) {
  filter_->setObjectName("filter");
  filter_->setAccessibleName("Filter");
  filter_->setPlaceholderText("Filter, such as: cuda float32 >1M");
  filter_->setClearButtonEnabled(true);
  table_->horizontalHeader()->setSortIndicator(0, Qt::DescendingOrder);
  table_->setSortingEnabled(true);
  size_columns(*table_, {10, 8, 8, 11, 8, 17, 15, 32});
  setFocusProxy(table_);

  QHBoxLayout* row = top_row();
  row->addWidget(filter_, 1);
  row->addWidget(summary_, 1);
  row->addWidget(button("why tensor", kWhy, [this] { ask_why_of_selection(); }));
  auto* halves = new QSplitter(Qt::Vertical);
  halves->addWidget(treemap_);
  halves->addWidget(table_);
  halves->setSizes({1000, 1200});
  QVBoxLayout* column = column_in(this);
  column->addLayout(row);
  column->addWidget(halves, 1);

  connect(filter_, &QLineEdit::textChanged, model_, &TensorModel::set_filter);
  connect(model_, &TensorModel::modelReset, this, &TensorsPage::show_summary);
  connect(&session.jobs(), &Jobs::abandoned, this, &TensorsPage::show_summary);
  connect(&session, &Session::opened, this, [this] {
    table_->setColumnHidden(raw(TensorColumn::Line), session_.snapshot().allocations.empty());
    if (isVisible()) model_->load();
    show_summary();
  });
  connect(table_, &QTableView::activated, this, [this](const QModelIndex& index) {
    model_->ask_why(model_->selection().rows[index.row()]);
  });
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& index) {
            if (index.isValid()) treemap_->mark_row(model_->selection().rows[index.row()]);
          });
  connect(treemap_, &TreemapView::row_chosen, this,
          [this](uint32_t row) { table_->setCurrentIndex(model_->index_of(row)); });
}

void TensorsPage::showEvent(QShowEvent* /*event*/) {
  model_->load();
  show_summary();
}

void TensorsPage::ask_why_of_selection() {
  if (!treemap_->ask_why()) Q_EMIT session_.reported("Select a tensor or an owner first.");
}

void TensorsPage::show_summary() {
  const TensorTable* table = model_->table();
  if (table == nullptr) {
    return summary_->setText(model_->is_loading() ? "Listing the buffers…"
                                                  : "Cancelled. Return to this tab to list them.");
  }
  const TensorSelection& selection = model_->selection();
  const size_t all = table->list.rows.size();
  if (all == 0) return summary_->setText("This snapshot has no tensor or other buffer.");
  if (selection.rows.empty()) return summary_->setText("No buffer fits the filter.");
  const std::string part =
      selection.rows.size() == all ? "" : format_count(selection.rows.size()) + " of ";
  summary_->setText(to_qt(format_bytes(selection.bytes) + " in " + part + counted(all, "buffer")));
}

SearchPage::SearchPage(Session& session)
    : model_(new SearchModel(session, this)),
      summary_(new Text("search summary", ui_font(), kDimRole)),
      why_(button("why hit", kWhy, [this] { ask_why_of_selection(); })),
      table_(row_table("hits", model_)) {
  size_columns(*table_, {42, 14, 10, 10});
  setFocusProxy(table_);
  QHBoxLayout* row = top_row();
  row->addWidget(summary_, 1);
  row->addWidget(why_);
  QVBoxLayout* column = column_in(this);
  column->addLayout(row);
  column->addWidget(table_, 1);
  connect(model_, &SearchModel::modelReset, this, &SearchPage::show_summary);
  connect(table_, &QTableView::activated, this, &SearchPage::ask_why_of_selection);
  show_summary();
}

void SearchPage::search_for(const QString& query) { model_->search_for(query); }

void SearchPage::ask_why_of_selection() { model_->ask_why(table_->currentIndex().row()); }

void SearchPage::show_summary() {
  const int hits = model_->rowCount();
  why_->setEnabled(hits != 0);
  table_->setCurrentIndex(model_->index(0, 0));
  const QString query = "“" + to_qt(shorten(model_->query().toStdString(), 60)) + "”";
  const QString help =
      "Search, at the top right, for a class, a variable, an attribute, a key or a function, or "
      "for an address such as id(x) or x.data_ptr().";
  if (model_->query().isEmpty()) return summary_->setText(help);
  if (hits == 0) return summary_->setText("Nothing fits " + query + ". " + help);
  const QString count = to_qt(format_count(hits + model_->unlisted()));
  summary_->setText(count + (hits == 1 ? " match for " : " matches for ") + query +
                    (model_->unlisted() == 0 ? "" : QString("; the best %1 are listed").arg(hits)));
}

}  // namespace unpin::gui
