#pragma once

#include <QAbstractListModel>
#include <QAbstractTableModel>

#include "analysis/queries/search.h"
#include "models/session.h"

namespace unpin::gui {

/// "LEAK", "SUSPECT" or "HELD".
QString verdict_word(Verdict verdict);

/// What the steps showed of a finding; no line without a series, or if it stood still.
QStringList growth_lines(const Finding& finding);

/// The session's listing.
class FindingsModel : public QAbstractListModel {
 public:
  enum Role {
    VerdictRole = Qt::UserRole,
    AmountRole,
    NatureRole,
    CulpritRole,
    GrowthRole,
    ReviewRole,
    IsSuppressedRole
  };

  explicit FindingsModel(Session& session, QObject* parent = nullptr);

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;

 private:
  Session::Listed listing_;
};

/// The edges that are cut.
class CutsModel : public QAbstractListModel {
 public:
  explicit CutsModel(Session& session, QObject* parent = nullptr);

  int rowCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;

 private:
  std::vector<EdgeName> cuts_;
};

/// The hits of a search by type, name or address.
class SearchModel : public QAbstractTableModel {
  Q_OBJECT

 public:
  enum Column { Match, By, Objects, Bytes, Example, ColumnCount };

  explicit SearchModel(Session& session, QObject* parent = nullptr);

  void search_for(const QString& query);
  /// The query that the rows answer.
  const QString& query() const { return query_; }
  uint64_t unlisted() const { return result_.unlisted; }
  void ask_why(int row);

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  void set(const QString& query, SearchResult result);
  std::string cell(const Hit& hit, int column) const;

  Session& session_;
  std::shared_ptr<const Snapshot> snapshot_;
  QString query_;
  SearchResult result_;
};

}  // namespace unpin::gui
