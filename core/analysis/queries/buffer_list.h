#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"
#include "analysis/retention/accounting.h"

namespace unpin {

struct BufferRow {
  const Buffer* buffer = nullptr;
  NodeId shown = NodeId::None;  // the tensor by which it is held, or the buffer's own node
  uint64_t tensors = 0;         // that share it
  Kind kind = Kind::Retained;
  std::string owner;
};

struct BufferList {
  std::vector<DeviceBytes> devices;
  std::vector<BufferRow> rows;  // device before host, then the largest first
  DeviceBytes unlisted;
  Accounting accounting;
};

BufferList list_buffers(RetentionGraph& retention, uint64_t min_bytes, uint64_t limit);

}  // namespace unpin
