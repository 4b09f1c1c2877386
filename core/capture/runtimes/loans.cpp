#include "capture/runtimes/loans.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.h"
#include "snapshot/gpu_state.h"

namespace unpin {
namespace {

/// Buffers by device and address.
class BufferIndex {
 public:
  void add(const Buffer& buffer) { blocks_.try_emplace({buffer.device, buffer.data}, buffer); }

  NodeId holding(const Buffer& part) const {
    auto after = blocks_.upper_bound({part.device, part.data});
    if (after == blocks_.begin()) return NodeId::None;
    const Buffer& block = (--after)->second;
    return block.device == part.device && part.data + part.bytes <= block.data + block.bytes
               ? block.node
               : NodeId::None;
  }

 private:
  std::map<std::pair<StringId, Address>, Buffer> blocks_;
};

/// Follows an array's base, or a memoryview's object, to the end.
NodeId last_lender(const Snapshot& snapshot, NodeId lender) {
  constexpr int kLongestChain = 16;
  for (int hops = 0; hops < kLongestChain; ++hops) {
    NodeId next = snapshot.follow(lender, "base");
    if (next == NodeId::None) next = snapshot.follow(lender, "obj");
    if (next == NodeId::None || is_plain_value(snapshot.shape(next))) break;
    lender = next;
  }
  return lender;
}

/// The block of PyTorch's CUDA allocator in which a buffer starts; null if there is none.
const PoolBlock* block_under(const Snapshot& snapshot, const Buffer& buffer) {
  const std::optional<size_t> index =
      snapshot.gpu ? snapshot.gpu->block_at(snapshot.strings[buffer.device], buffer.data)
                   : std::nullopt;
  return index ? &snapshot.gpu->blocks[*index] : nullptr;
}

/// Whether the pool has the memory back, as with the outputs of a CUDA graph.
bool is_stale(const Snapshot& snapshot, const Buffer& loan) {
  const PoolBlock* block = block_under(snapshot, loan);
  return block != nullptr && (!block->flags.has(BlockFlag::Allocated) ||
                              loan.data + loan.bytes > block->address + block->bytes);
}

bool is_unmapped(const Snapshot& snapshot, const Buffer& buffer) {
  const PoolBlock* block = block_under(snapshot, buffer);
  return block != nullptr &&
         snapshot.gpu->segments[block->segment].flags.has(SegmentFlag::Unmapped);
}

}  // namespace

void attribute_loans(python::Walker& walker) {
  std::vector<python::Loan> loans = walker.loans();
  Snapshot& draft = walker.draft();
  BufferIndex blocks;
  std::map<NodeId, size_t> index_of;
  for (size_t index = 0; !loans.empty() && index < draft.buffers.size(); ++index) {
    blocks.add(draft.buffers[index]);
    index_of[draft.buffers[index].node] = index;
  }
  // By address, with the larger of two that start together first, so that overlaps are neighbours.
  std::ranges::sort(loans, {}, [](const python::Loan& loan) {
    return std::tuple(loan.buffer.data, ~loan.buffer.bytes, loan.lender, loan.buffer.node);
  });
  std::map<NodeId, NodeId> owner_of;
  std::map<NodeId, Address> counted_to;
  uint64_t unattributed_bytes = 0;
  for (const auto& [part, lender] : loans) {
    NodeId& owner = owner_of[part.node] = blocks.holding(part);
    if (owner != NodeId::None || is_stale(draft, part)) continue;
    owner = lender == NodeId::None ? part.node : last_lender(draft, lender);
    // A lender's buffer may not say where its data is, as while it is being computed.
    const Tensor* tensor = lender == NodeId::None ? nullptr : draft.tensor(owner);
    if (tensor != nullptr && tensor->storage != owner && index_of.contains(tensor->storage)) {
      owner = tensor->storage;
      continue;
    }
    if (lender == NodeId::None) unattributed_bytes += part.bytes;
    const auto [entry, is_new] = index_of.try_emplace(owner, draft.buffers.size());
    if (is_new) draft.buffers.push_back({owner, part.device, 0, part.data});
    const Address start = std::max(part.data, counted_to[owner]);
    counted_to[owner] = std::max(start, part.data + part.bytes);
    draft.buffers[entry->second].bytes += raw(counted_to[owner]) - raw(start);
    blocks.add({owner, part.device, part.bytes, part.data});
  }
  for (Tensor& tensor : draft.tensors) {
    if (const auto owner = owner_of.find(tensor.storage); owner != owner_of.end())
      tensor.storage = owner->second;
  }
  std::erase_if(draft.buffers, [&](const Buffer& buffer) { return is_unmapped(draft, buffer); });
  // A storage is read after the tensors that lead to it, so only now is it known to be a buffer.
  std::ranges::sort(draft.buffers, {}, &Buffer::node);
  for (Tensor& tensor : draft.tensors) {
    if (draft.buffer(tensor.storage) == nullptr) tensor.storage = NodeId::None;
  }
  constexpr uint64_t kWorthAWarning = uint64_t{64} << 10U;
  if (unattributed_bytes >= kWorthAWarning) {
    walker.warn(
        fmt::format("Tensors borrow {} from owners that unpin cannot see. It is counted as theirs, "
                    "but may outlive them.",
                    format_bytes(unattributed_bytes)));
  }
}

}  // namespace unpin
