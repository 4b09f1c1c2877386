#pragma once

#include "capture/malloc/sampled_block.h"
#include "capture/native_search/native_search.h"
#include "capture/target/residency.h"
#include "snapshot/host_state.h"

namespace unpin::host {

/// What some memory is, and whose.
struct Use {
  HostUse use = HostUse::Anonymous;
  Allocator allocator = Allocator::Glibc;
  StringId name{};
  StringId cpp_namespace{};

  auto operator<=>(const Use&) const = default;
};

/// All that the accounts of host memory are drawn from.
struct Evidence {
  python::Walker& walker;
  cpp::Rtti& rtti;
  const native_search::NativeMemory& native;
  const Residency& residency;
  std::span<const Registers> threads;
  std::span<const AddressRange> frame_chunks;  // where Python keeps its running frames
  /// Nothing if the sampler is not loaded.
  const std::optional<std::vector<malloc::SampledBlock>>& samples;
};

struct BlockUses {
  std::vector<AddressRange> buffers;  // those on the host, ascending
  std::vector<Use> of_chunks;         // for each of HeapMap::chunks()
  std::vector<uint32_t> in_fast_bins;

  struct Mapped {
    const malloc::SampledBlock* sample;
    bool is_leaked = false;
  };
  /// The sampled mappings that no allocator, buffer or object accounts for, ascending.
  std::vector<Mapped> mapped;
};

/// A block that is found to be lost is also taken out of the snapshot's payloads.
BlockUses find_block_uses(const Evidence& evidence, Progress& progress);

/// The name of a file without its folder, as a string of the snapshot.
StringId name_of_file(SnapshotBuilder& builder, std::string_view path);

/// The C++ class of the object that starts a block; null if there is none. It is quick for a block
/// of anything else.
const cpp::ClassInfo* class_in(const Evidence& evidence, Address block);

/// For the control block of a shared_ptr, the class that it counts the owners of.
std::string name_of(const cpp::ClassInfo& type);

}  // namespace unpin::host
