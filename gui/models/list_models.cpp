#include "models/list_models.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "analysis/diagnosis/holder_names.h"
#include "analysis/retention/describe.h"
#include "base/text.h"
#include "models/strings.h"
#include "report/growth_wording.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

constexpr size_t kMostHits = 500;
constexpr auto kSearch = "search";

/// The edges of the first fix; without any, where the way starts.
std::string culprit_of(const Snapshot& snapshot, const Finding& finding) {
  if (finding.is_native()) return brief_holder_of(finding);
  if (finding.first_edge() == nullptr)
    return finding.traces.empty() ? "" : describe_node(snapshot, finding.traces.front().start);
  return (is_owner(finding) ? "" : "✂ ") + brief_holder_of(finding);
}

/// What people have written down about it, in a few words.
std::string review_of(const Finding& finding) {
  std::vector<std::string> parts;
  if (!finding.suppressed_by.empty()) parts.emplace_back("suppressed");
  if (finding.known_leak) parts.push_back("known leak " + finding.known_leak->id);
  return fmt::to_string(fmt::join(parts, " · "));
}

}  // namespace

QString verdict_word(Verdict verdict) { return to_qt(to_string(verdict)).toUpper(); }

QStringList growth_lines(const Finding& finding) {
  QStringList lines;
  if (!finding.growth) return lines;
  for (const std::string& line : describe_growth(finding)) lines << to_qt(line);
  return lines;
}

FindingsModel::FindingsModel(Session& session, QObject* parent) : QAbstractListModel(parent) {
  connect(&session, &Session::listed, this, [this, &session] {
    beginResetModel();
    listing_ = session.listing();
    endResetModel();
  });
}

int FindingsModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() || !listing_ ? 0 : static_cast<int>(listing_->report.findings.size());
}

QVariant FindingsModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const Snapshot& snapshot = *listing_->analysis->snapshot;
  const Finding& finding = listing_->report.findings[index.row()];
  switch (role) {
    case VerdictRole: return raw(finding.verdict);
    case AmountRole: return to_qt(amount_of(snapshot, finding));
    case NatureRole: return to_qt(nature_of(snapshot, finding));
    case CulpritRole: return to_qt(culprit_of(snapshot, finding));
    case GrowthRole: return growth_lines(finding);
    case ReviewRole: return to_qt(review_of(finding));
    case IsSuppressedRole: return !finding.suppressed_by.empty();
    case Qt::DisplayRole: {
      QStringList card{to_qt(fmt::format("#{} {} {}\n{}\n{}", index.row() + 1,
                                         verdict_word(finding.verdict).toStdString(),
                                         amount_of(snapshot, finding), nature_of(snapshot, finding),
                                         culprit_of(snapshot, finding)))};
      if (const std::string review = review_of(finding); !review.empty()) card << to_qt(review);
      return (card + growth_lines(finding)).join('\n');
    }
    case Qt::ToolTipRole: return plain_tooltip(data(index, Qt::DisplayRole).toString());
    default: return {};
  }
}

CutsModel::CutsModel(Session& session, QObject* parent) : QAbstractListModel(parent) {
  connect(&session, &Session::cuts_changed, this, [this, &session] {
    beginResetModel();
    cuts_ = session.cuts();
    endResetModel();
  });
}

int CutsModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(cuts_.size());
}

QVariant CutsModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  const QString label = to_qt(cuts_[index.row()].label);
  if (role == Qt::DisplayRole) return "✂ " + label;
  if (role == Qt::ToolTipRole) return plain_tooltip(label + "\nDouble-click to restore it.");
  return {};
}

SearchModel::SearchModel(Session& session, QObject* parent)
    : QAbstractTableModel(parent), session_(session) {
  connect(&session, &Session::opened, this, [this] { set({}, {}); });
}

void SearchModel::set(const QString& query, SearchResult result) {
  beginResetModel();
  snapshot_ = session_.findings()->analysis->snapshot;
  query_ = query;
  result_ = std::move(result);
  endResetModel();
}

void SearchModel::search_for(const QString& query) {
  if (!session_.is_open()) return;
  session_.jobs().start(
      kSearch, Jobs::Lane::Free,
      [snapshot = snapshot_, text = query.trimmed().toStdString()] {
        return search(*snapshot, text, kMostHits, Jobs::progress());
      },
      [this, query](SearchResult result) { set(query.trimmed(), std::move(result)); });
}

void SearchModel::ask_why(int row) {
  if (row < 0 || row >= rowCount()) return;
  const Hit& hit = result_.hits[row];
  if (hit.objects == 1) return session_.ask_why(hit.sample);
  const std::string subject = fmt::format("{} {} {}", counted(hit.objects, "object"),
                                          hit.by == Hit::By::Type ? "of type" : "called", hit.text);
  session_.ask_why(subject, [hit](const Snapshot& snapshot) {
    std::vector<NodeId> nodes = nodes_of(snapshot, hit, Jobs::progress());
    for (NodeId& node : nodes) {
      if (const Buffer* buffer = buffer_behind(snapshot, node)) node = buffer->node;
    }
    std::ranges::sort(nodes);
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    return nodes;
  });
}

int SearchModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(result_.hits.size());
}

int SearchModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : ColumnCount;
}

std::string SearchModel::cell(const Hit& hit, int column) const {
  constexpr auto kWays = std::to_array({"address", "type", "variable or key", "definition"});
  switch (column) {
    case Match: return shorten(hit.text, 200);
    case By: return kWays[raw(hit.by)];
    case Objects: return format_count(hit.objects);
    case Bytes: return hit.bytes == 0 ? "" : format_bytes(hit.bytes);
    default: return shorten(describe_node(*snapshot_, hit.sample), 200);
  }
}

QVariant SearchModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  if (role == Qt::TextAlignmentRole) return headerData(index.column(), Qt::Horizontal, role);
  if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
  const QString text = to_qt(cell(result_.hits[index.row()], index.column()));
  return role == Qt::DisplayRole ? text : plain_tooltip(text);
}

QVariant SearchModel::headerData(int section, Qt::Orientation orientation, int role) const {
  constexpr auto kTitles = std::to_array({"Match", "As", "Objects", "Bytes", "For example"});
  if (orientation != Qt::Horizontal || section < 0 || section >= ColumnCount) return {};
  if (role == Qt::DisplayRole) return kTitles[section];
  if (role != Qt::TextAlignmentRole) return {};
  const bool is_number = section == Objects || section == Bytes;
  return (Qt::AlignVCenter | (is_number ? Qt::AlignRight : Qt::AlignLeft)).toInt();
}

}  // namespace unpin::gui
