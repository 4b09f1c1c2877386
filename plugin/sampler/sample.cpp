#include "sample.h"

#include "native_stack.h"
#include "python_stack.h"

namespace unpin::sampler {

void add_sample(const void* block, uint64_t size, Kind kind) {
  const Visit visit;
  if (!visit || block == nullptr || !is_table_open()) return;
  const Index native = kind == Kind::Device ? 0 : record_native_stack();
  const TableLock lock;
  // The address has a row already if a free went past the sampler.
  if (may_be_sampled(address_of(block))) {
    if (const Index stale = find_row(address_of(block), kind)) remove_row(stale);
  }
  const Index index = take_row();
  if (index == 0) return;
  Row& row = row_at(index);
  row.size = Hidden(size);
  row.kind = kind;
  row.outermost_native = Link(native);
  row.python_depth = record_python_stack(python_stack_at(index));
  enter_row(index, address_of(block));
}

void remove_sample(const void* block, Kind kind) {
  const Visit visit;
  if (!visit || block == nullptr || !is_table_open()) return;
  const TableLock lock;
  if (const Index index = find_row(address_of(block), kind)) remove_row(index);
}

}  // namespace unpin::sampler
