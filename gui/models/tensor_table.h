#pragma once

#include <string>
#include <vector>

#include "analysis/queries/buffer_list.h"
#include "models/listing.h"

namespace unpin::gui {

enum class TensorColumn : uint8_t {
  Bytes,
  Device,
  Verdict,
  Type,
  Dtype,
  Shape,
  Address,
  Owner,
  Line
};
inline constexpr int kTensorColumns = raw(TensorColumn::Line) + 1;

/// Every buffer of a snapshot, with what keeps it. Text is made only for the cells that are read.
struct TensorTable {
  /// The edges that keep some buffers: a finding, or a group too small to be listed as one.
  struct Owner {
    std::string name;
    Verdict verdict = Verdict::Held;
  };

  /// Changes the listing's RetentionGraph.
  explicit TensorTable(const Listing& findings);

  std::string cell(uint32_t row, TensorColumn column) const;
  uint64_t bytes(uint32_t row) const { return list.rows[row].buffer->bytes; }

  std::shared_ptr<const Snapshot> snapshot;
  BufferList list;
  std::vector<Owner> owners;
  std::vector<uint32_t> owner_of;  // for each row
};

struct TensorQuery {
  std::string filter;  // words that a row must all have; `>1M` and `<4K` compare its bytes
  TensorColumn column = TensorColumn::Bytes;
  bool descending = true;
};

/// The rows that fit a query.
struct TensorSelection {
  /// Those of one owner on one device, the largest first.
  struct Share {
    StringId device{};
    uint32_t owner = 0;
    uint64_t bytes = 0;
    std::vector<uint32_t> rows;
  };

  std::vector<uint32_t> rows;
  std::vector<Share> shares;  // the largest first
  uint64_t bytes = 0;
};

TensorSelection select_rows(const TensorTable& table, const TensorQuery& query, Progress& progress);

}  // namespace unpin::gui
