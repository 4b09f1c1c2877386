#include "models/tensor_table.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/holder_names.h"
#include "analysis/diagnosis/verdict.h"
#include "analysis/retention/describe.h"
#include "base/text.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

constexpr uint32_t kBetweenReports = 4096;

std::string owner_name(std::span<const std::string> labels, HolderGroup::Rest rest, Kind kind) {
  constexpr size_t kMostNamed = 3;
  return labels.empty() ? std::string(holder_without_edges(kind, rest))
                        : list_of_holders(labels, kMostNamed);
}

class Filter {
 public:
  explicit Filter(const std::string& text) {
    const std::vector<std::string> words =
        absl::StrSplit(absl::AsciiStrToLower(text), ' ', absl::SkipEmpty());
    for (const std::string& word : words) {
      const bool compares = word.front() == '>' || word.front() == '<';
      const bool or_equal = compares && word.size() > 1 && word[1] == '=';
      const auto size = compares ? parse_bytes(word.substr(or_equal ? 2 : 1)) : std::nullopt;
      if (!size) {
        words_.push_back(word);
      } else if (word.front() == '>') {
        least_ = std::max(least_, *size + uint64_t{!or_equal});
      } else {
        below_ = std::min(below_, *size + uint64_t{or_equal});
      }
    }
  }

  bool admits(const TensorTable& table, uint32_t row) const {
    if (table.bytes(row) < least_ || table.bytes(row) >= below_) return false;
    if (words_.empty()) return true;
    std::string text = table.owners[table.owner_of[row]].name;
    for (int column = 1; column < kTensorColumns; ++column)
      text.append("\n").append(table.cell(row, static_cast<TensorColumn>(column)));
    absl::AsciiStrToLower(&text);
    return std::ranges::all_of(
        words_, [&](const std::string& word) { return text.find(word) != std::string::npos; });
  }

 private:
  std::vector<std::string> words_;
  uint64_t least_ = 0;
  uint64_t below_ = UINT64_MAX;
};

/// Pads runs of digits, so that `[9]` sorts before `[10]`.
std::string natural_key(std::string_view text) {
  std::string key;
  for (size_t at = 0; at < text.size();) {
    const size_t digits = std::min(text.find_first_not_of("0123456789", at), text.size()) - at;
    if (digits == 0) {
      key += absl::ascii_tolower(text[at++]);
      continue;
    }
    key.append({'0', static_cast<char>(std::min<size_t>(digits, 127))}).append(text, at, digits);
    at += digits;
  }
  return key;
}

template <typename KeyOf>
void sort_by(std::vector<uint32_t>& rows, bool descending, Progress& progress, KeyOf key_of) {
  std::vector<std::pair<decltype(key_of(0)), uint32_t>> keyed;
  keyed.reserve(rows.size());
  for (const uint32_t row : rows) {
    if (keyed.size() % kBetweenReports == 0) progress.at("sorting tensors");
    keyed.emplace_back(key_of(row), row);
  }
  std::ranges::stable_sort(keyed, [&](const auto& one, const auto& other) {
    return descending ? other.first < one.first : one.first < other.first;
  });
  std::ranges::transform(keyed, rows.begin(), [](const auto& entry) { return entry.second; });
}

void sort_rows(const TensorTable& table, const TensorQuery& query, std::vector<uint32_t>& rows,
               Progress& progress) {
  const auto number = [&](uint32_t row) -> uint64_t {
    if (query.column == TensorColumn::Bytes) return table.bytes(row);
    if (query.column == TensorColumn::Verdict)
      return raw(table.owners[table.owner_of[row]].verdict);
    return raw(table.snapshot->address[table.list.rows[row].shown]);
  };
  switch (query.column) {
    case TensorColumn::Bytes:
    case TensorColumn::Verdict:
    case TensorColumn::Address: return sort_by(rows, query.descending, progress, number);
    default:
      sort_by(rows, query.descending, progress,
              [&](uint32_t row) { return natural_key(table.cell(row, query.column)); });
  }
}

}  // namespace

TensorTable::TensorTable(const Listing& findings)
    : snapshot(findings.analysis->snapshot),
      list(list_buffers(findings.analysis->retention, 0, UINT64_MAX)) {
  RetentionGraph& retention = findings.analysis->retention;
  std::vector<uint32_t> owner_of_buffer(snapshot->buffers.size(), kNone);
  const auto add = [&](Owner owner, std::span<const NodeId> targets) {
    for (const NodeId node : targets) {
      if (const Buffer* buffer = snapshot->buffer(node))
        owner_of_buffer[buffer - snapshot->buffers.data()] = static_cast<uint32_t>(owners.size());
    }
    owners.push_back(std::move(owner));
  };
  for (const Finding& finding : findings.report.findings) {
    std::vector<std::string> labels;
    if (!finding.fixes.empty()) {
      for (const FixEdge& edge : finding.fixes.front().edges) labels.emplace_back(edge.edges.label);
    }
    add({owner_name(labels, finding.rest, finding.kind), finding.verdict}, finding.targets);
  }
  std::vector<NodeId> unlisted;
  for (size_t index = 0; index < owner_of_buffer.size(); ++index) {
    if (owner_of_buffer[index] == kNone) unlisted.push_back(snapshot->buffers[index].node);
  }
  for (const HolderGroup& group : group_by_holders(retention, unlisted)) {
    std::vector<std::string> labels;
    labels.reserve(group.culprits.size());
    for (const Culprit& culprit : group.culprits)
      labels.emplace_back(retention.classes()[culprit.edges].label);
    // These are too small to be worth judging as suspects.
    add({owner_name(labels, group.rest, kind_of(group.life)),
         verdict_on(*snapshot, {.kind = kind_of(group.life)})},
        group.targets);
  }
  const auto unknown = static_cast<uint32_t>(owners.size());
  owners.push_back({"unknown"});
  owner_of.reserve(list.rows.size());
  for (const BufferRow& row : list.rows)
    owner_of.push_back(std::min(unknown, owner_of_buffer[row.buffer - snapshot->buffers.data()]));
}

std::string TensorTable::cell(uint32_t row, TensorColumn column) const {
  const BufferRow& own = list.rows[row];
  switch (column) {
    case TensorColumn::Bytes: return format_bytes(own.buffer->bytes);
    case TensorColumn::Device: return std::string(snapshot->strings[own.buffer->device]);
    case TensorColumn::Verdict: return std::string(to_string(owners[owner_of[row]].verdict));
    case TensorColumn::Type: {
      const std::string_view type = class_name(*snapshot, own.shown);
      return own.tensors > 1 ? fmt::format("{} +{}", type, own.tensors - 1) : std::string(type);
    }
    case TensorColumn::Address: return format_address(snapshot->address[own.shown]);
    case TensorColumn::Owner: return own.owner;
    case TensorColumn::Line: {
      const std::optional<Location> made = allocation_site(*snapshot, own.buffer->node);
      return made ? short_location(*made) : "";
    }
    case TensorColumn::Dtype:
    case TensorColumn::Shape: break;
  }
  const Tensor* tensor = snapshot->tensor(own.shown);
  if (tensor == nullptr) return {};
  const std::string_view dtype = snapshot->strings[tensor->dtype];
  return column == TensorColumn::Dtype ? std::string(dtype)
                                       : describe_elements(*snapshot, *tensor).substr(dtype.size());
}

TensorSelection select_rows(const TensorTable& table, const TensorQuery& query,
                            Progress& progress) {
  const Filter filter(query.filter);
  TensorSelection selection;
  absl::flat_hash_map<std::pair<StringId, uint32_t>, size_t> share_of;
  for (uint32_t row = 0; row < table.list.rows.size(); ++row) {
    if (row % kBetweenReports == 0)
      progress.at("filtering tensors", static_cast<double>(row) / table.list.rows.size());
    if (!filter.admits(table, row)) continue;
    const std::pair key(table.list.rows[row].buffer->device, table.owner_of[row]);
    const auto [entry, is_new] = share_of.try_emplace(key, selection.shares.size());
    if (is_new) selection.shares.push_back({key.first, key.second});
    TensorSelection::Share& share = selection.shares[entry->second];
    share.rows.push_back(row);
    share.bytes += table.bytes(row);
    selection.rows.push_back(row);
    selection.bytes += table.bytes(row);
  }
  std::ranges::stable_sort(selection.shares, std::greater(), &TensorSelection::Share::bytes);
  sort_rows(table, query, selection.rows, progress);
  return selection;
}

}  // namespace unpin::gui
