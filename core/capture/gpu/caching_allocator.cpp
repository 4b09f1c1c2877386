#include "capture/gpu/caching_allocator.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "capture/cpp/containers.h"
#include "capture/cpp/rtti.h"
#include "capture/gpu/device_allocator.h"
#include "capture/gpu/loaded.h"
#include "capture/gpu/pinned_cache.h"
#include "capture/gpu/tables.h"
#include "capture/target/variable_names.h"

namespace unpin::gpu {
namespace {

using platform::kWord;

constexpr std::string_view kInstance = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
constexpr std::string_view kNativeBackEnd = "NativeCachingAllocator";
constexpr uint64_t kLargestInstance = uint64_t{32} << 10U, kMostDevices = 128;

Error unknown_layout() {
  return {
      "The blocks of PyTorch's allocator do not add up to its own counters, so this release "
      "lays it out in a way that unpin does not know.",
      "Use torch.cuda.memory_summary() in the program, and please report the version."};
}

}  // namespace

CachingAllocator::CachingAllocator(Memory& memory) : memory_(memory) {
  const std::optional<LoadedLibrary> c10 = find_library(memory, "libc10_cuda.so");
  if (!c10) return;
  instance_ = c10->image.find_symbol(kInstance);
  if (const auto devices = device_allocators(); devices && devices->empty()) return;
  // These are not exported. Without the library's file, their blocks merely have no name.
  const std::optional<LoadedLibrary> torch = find_library(memory, "libtorch_cuda.so");
  if (!torch) return;
  const VariableNames variables(memory, torch->image.range().start);
  for (const auto& [name, address] : variables.all()) {
    if (name.starts_with("_ZZ") && name.ends_with("handle_stream_to_workspaceEvE8instance"))
      workspace_maps_.push_back(address);
    if (name.ends_with("cuda_ipc_global_entitiesE")) ipc_state_.push_back(address);
    if (name.starts_with("_ZN2at4cuda") && name.ends_with("22caching_host_allocatorE"))
      host_allocator_ = address;
  }
}

Result<std::vector<Address>> CachingAllocator::device_allocators() {
  if (!instance_) return {};
  const Address allocator = memory_.pointer(*instance_);
  cpp::Rtti rtti(memory_);
  const cpp::ClassInfo* type = rtti.class_of(allocator);
  if (type == nullptr) return fail(unknown_layout());
  if (const std::string name = type->name(); !name.ends_with(kNativeBackEnd)) {
    return fail(fmt::format("PyTorch uses {}, not its native caching allocator.",
                            printable(cpp::without_namespaces(name))),
                "Take `backend` out of PYTORCH_CUDA_ALLOC_CONF, or drop the custom allocator.");
  }
  // It has tables of the blocks that are handed out, some 16 KiB of clock readings, and then a
  // vector with one part for each device.
  uint64_t tables = 0;
  uint64_t slots = 0;
  for (Address field = allocator; field < allocator + kLargestInstance; field = field + kWord) {
    if (const std::optional<uint64_t> table = flat_table_slots(memory_, field)) {
      ++tables;
      slots += *table;
    }
    const std::optional<cpp::Vector> vector = cpp::vector_at(memory_, field, kWord);
    if (tables == 0 || !vector || vector->size == 0 || vector->size > kMostDevices) continue;
    std::vector<Address> devices(vector->size);
    for (uint64_t index = 0; index < vector->size; ++index)
      devices[index] = memory_.pointer((*vector)[index]);
    if (std::ranges::all_of(devices, [&](Address at) { return is_device_allocator(memory_, at); }))
      return devices;
  }
  const bool was_never_used = tables != 0 && slots == 0;
  return was_never_used ? Result<std::vector<Address>>() : fail(unknown_layout());
}

bool CachingAllocator::is_busy() {
  return std::ranges::any_of(device_allocators().value_or(std::vector<Address>()),
                             [&](Address allocator) { return is_locked(memory_, allocator); });
}

Result<> CachingAllocator::read(GpuState& gpu) {
  if (host_allocator_) gpu.pinned_blocks = read_pinned_cache(memory_, *host_allocator_);
  const Result<std::vector<Address>> devices = device_allocators();
  if (!devices) return fail(devices.error());
  std::vector<Segment> segments;
  for (uint32_t device = 0; device < devices->size(); ++device) {
    std::optional<std::vector<Segment>> read = read_segments(memory_, (*devices)[device], device);
    if (!read && is_locked(memory_, (*devices)[device])) {
      return fail("A thread was stopped in the middle of a change to PyTorch's allocator.",
                  "Let the process run a moment, and try again.");
    }
    if (!read) return fail(unknown_layout());
    std::ranges::move(*read, std::back_inserter(segments));
  }
  std::ranges::sort(segments, {}, [](const Segment& segment) { return segment.whole.address; });
  for (Segment& segment : segments) {
    for (PoolBlock& block : segment.blocks) block.segment = gpu.segments.size();
    gpu.blocks.insert(gpu.blocks.end(), segment.blocks.begin(), segment.blocks.end());
    gpu.segments.push_back(segment.whole);
    contexts_.merge(segment.contexts);
  }
  name_blocks(gpu.blocks);
  return {};
}

void CachingAllocator::name_blocks(std::vector<PoolBlock>& blocks) {
  // A DataPtr of this allocator is {data, deleter, data again}.
  const auto name = [&](Address data_ptr, BlockFlag flag) {
    const Address data = memory_.pointer(data_ptr);
    const auto block = std::ranges::lower_bound(blocks, data, {}, &PoolBlock::address);
    if (block != blocks.end() && block->address == data && block->flags.has(BlockFlag::Allocated) &&
        memory_.pointer(data_ptr + 2 * kWord) == data)
      block->flags.set(flag);
  };
  // Each is a std::map from {handle, stream} to the workspace's DataPtr.
  for (const Address variable : workspace_maps_) {
    const auto entries = tree_values(memory_, memory_.pointer(variable) + kWord);
    for (const Address entry : entries.value_or(std::vector<Address>()))
      name(entry + 2 * kWord, BlockFlag::BlasWorkspace);
  }
  // The state has a vector of what was sent. Each item keeps a DataPtr after a string, whose size
  // depends on the ABI, and two words.
  constexpr uint64_t kIpcStateSize = 176;
  for (const Address state : ipc_state_) {
    for (Address field = state; field < state + kIpcStateSize; field = field + kWord) {
      const cpp::Vector sent = cpp::vector_at(memory_, field, kWord).value_or(cpp::Vector());
      for (uint64_t index = 0; index < std::min<uint64_t>(sent.size, blocks.size()); ++index) {
        const Address item = memory_.pointer(sent[index]);
        for (const uint64_t string_size : {kWord, 4 * kWord})
          name(item + string_size + 2 * kWord, BlockFlag::AwaitsIpc);
      }
    }
  }
}

}  // namespace unpin::gpu
