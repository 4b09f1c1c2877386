#pragma once

#include <optional>
#include <vector>

#include "capture/malloc/sampled_block.h"
#include "capture/python/walker.h"

// Reads the table that libunpin_sampler.so keeps in a target that unpin launched.
namespace unpin::sampler {

/// The samples that have not been freed, ascending by start, with their stacks in the snapshot.
/// Nothing if the sampler is not loaded or cannot see malloc. The walk must have read every node.
///
/// - A large Python object can be there twice, as a PythonObject and as a block of malloc.
/// - A Mapping may be the arena of an allocator that is not the process's malloc, such as pymalloc.
/// - A Python frame has no scope if its code has been freed, or if it stands for the middle of a
///   deep stack. A native frame's scope has no file if it is generated code.
std::optional<std::vector<malloc::SampledBlock>> read_samples(python::Walker& walker);

/// Where the table is in a running process; null if it has none that sees malloc.
Address find_table(Target& target);
/// About how many bytes that process has allocated and not freed. It is not paused for this.
uint64_t sampled_bytes(Target& target, Address table);

/// The sampler's library with its data, and the mappings that it has made for itself; ascending.
std::vector<AddressRange> own_memory(Memory& memory);

}  // namespace unpin::sampler
