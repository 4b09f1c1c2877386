#include "calls.h"

#include <bit>
#include <utility>

#include "caller.h"

namespace unpin::cupti {
namespace {

using By = Book::By;

uint64_t number(CUdeviceptr address) { return address; }
uint64_t number(const void* address) { return std::bit_cast<uint64_t>(address); }

bool has_succeeded(const Call& call) {
  return call.data.callbackSite == CUPTI_API_EXIT &&
         *static_cast<const CUresult*>(call.data.functionReturnValue) == CUDA_SUCCESS;
}

int16_t device_of(const Call& call) {
  uint32_t device = 0;
  return call.get_device(call.data.context, &device) == CUPTI_SUCCESS ? static_cast<int16_t>(device)
                                                                      : kUnknownDevice;
}

int16_t device_of(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? static_cast<int16_t>(location.id) : kHost;
}

PoolKind kind_of(const CUmemLocation& location, CUmemAllocationType type) {
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) return {Kind::Managed, device_of(location)};
  return {device_of(location) == kHost ? Kind::Pinned : Kind::StreamOrdered, device_of(location)};
}

/// The lender and the borrower have the same bytes, so the hash ties their ledgers together.
uint32_t hash_of(const CUipcMemHandle& handle) {
  return std::hash<std::string_view>()({handle.reserved, sizeof handle.reserved}) | 1U;
}

void record(const Call& call, const Allocation& allocation) {
  if (allocation.address != 0)
    call.book.add(By::Address, allocation.address, allocation, calling_library());
}

void record_in_context(const Call& call, Kind kind, uint64_t address, uint64_t bytes) {
  const bool on_host = kind == Kind::Pinned || kind == Kind::Registered;
  record(call, {kind, address, bytes, on_host ? kHost : device_of(call), call.data.context});
}

void record_node(const Call& call, CUdeviceptr address, size_t bytes, const CUmemPoolProps& pool) {
  record(call, {Kind::Graph, address, bytes, device_of(pool.location)});
}

/// A release is recorded on entry, since by its exit another thread may own the address.
void release(const Call& call, By by, uint64_t key, uint64_t bytes = 1) {
  // It must have no destructor: the driver is also called while a thread ends.
  thread_local std::vector<Book::Hold>* pending = nullptr;
  const std::unique_ptr<std::vector<Book::Hold>> earlier(std::exchange(pending, nullptr));
  if (call.data.callbackSite == CUPTI_API_ENTER) {
    pending = new std::vector(call.book.release(by, key, bytes));
  } else if (earlier && !has_succeeded(call)) {
    call.book.restore(std::move(*earlier));
  }
}

constexpr auto kPlain = [](const Call& call, const auto& p) {
  record_in_context(call, Kind::Plain, *p.dptr, p.bytesize);
};
constexpr auto kPitched = [](const Call& call, const auto& p) {
  record_in_context(call, Kind::Plain, *p.dptr, *p.pPitch * p.Height);
};
constexpr auto kManaged = [](const Call& call, const auto& p) {
  record_in_context(call, Kind::Managed, *p.dptr, p.bytesize);
};
constexpr auto kPinned = [](const Call& call, const auto& p) {
  record_in_context(call, Kind::Pinned, number(*p.pp), p.bytesize);
};
constexpr auto kRegistered = [](const Call& call, const auto& p) {
  record_in_context(call, Kind::Registered, number(p.p), p.bytesize);
};
constexpr auto kLent = [](const Call& call, const auto& p) {
  call.book.lend(p.dptr, hash_of(*p.pHandle));
};
// Only a call into the driver would give the size, and a callback must make none.
constexpr auto kOpened = [](const Call& call, const auto& p) {
  record(call,
         {Kind::Imported, *p.pdptr, 0, device_of(call), call.data.context, hash_of(p.handle)});
};
constexpr auto kPoolCreated = [](const Call& call, const auto& p) {
  call.book.set_pool(*p.pool, kind_of(p.poolProps->location, p.poolProps->allocType));
};
constexpr auto kPoolDestroyed = [](const Call& call, const auto& p) {
  call.book.set_pool(p.pool, std::nullopt);
};
constexpr auto kDefaultPoolOfDevice = [](const Call& call, const auto& p) {
  call.book.set_pool(*p.pool_out, PoolKind{Kind::StreamOrdered, static_cast<int16_t>(p.dev)});
};
constexpr auto kPoolOfDevice = [](const Call& call, const auto& p) {
  call.book.set_pool(*p.pool, PoolKind{Kind::StreamOrdered, static_cast<int16_t>(p.dev)});
};
constexpr auto kDefaultPoolOfLocation = [](const Call& call, const auto& p) {
  call.book.set_pool(*p.pool_out, kind_of(*p.location, p.type));
};
constexpr auto kPoolOfLocation = [](const Call& call, const auto& p) {
  call.book.set_pool(*p.pool, kind_of(*p.location, p.type));
};
constexpr auto kFromPool = [](const Call& call, const auto& p) {
  const PoolKind pool =
      call.book.kind_of_pool(p.pool).value_or(PoolKind{Kind::StreamOrdered, device_of(call)});
  record(call, {call.book.is_capturing(p.hStream) ? Kind::Graph : pool.kind, *p.dptr, p.bytesize,
                pool.device});
};
constexpr auto kStreamOrdered = [](const Call& call, const auto& p) {
  const Kind kind = call.book.is_capturing(p.hStream) ? Kind::Graph : Kind::StreamOrdered;
  record(call, {kind, *p.dptr, p.bytesize, device_of(call)});
};
constexpr auto kCreated = [](const Call& call, const auto& p) {
  call.book.add(By::Handle, *p.handle, {Kind::Virtual, 0, p.size, device_of(p.prop->location)},
                calling_library());
};
constexpr auto kImported = [](const Call& call, const auto& p) {
  call.book.add(By::Handle, *p.handle, {Kind::Imported, 0, 0, device_of(call)}, calling_library());
};
constexpr auto kRetained = [](const Call& call, const auto& p) {
  call.book.retain(*p.handle, number(p.addr));
};
constexpr auto kMapped = [](const Call& call, const auto& p) {
  call.book.map(p.handle, p.ptr, p.size);
};
constexpr auto kAllocationNode = [](const Call& call, const auto& p) {
  record_node(call, p.nodeParams->dptr, p.nodeParams->bytesize, p.nodeParams->poolProps);
};
constexpr auto kAnyNode = [](const Call& call, const auto& p) {
  if (p.nodeParams->type != CU_GRAPH_NODE_TYPE_MEM_ALLOC) return;
  const auto& node = p.nodeParams->alloc;
  record_node(call, node.dptr, node.bytesize, node.poolProps);
};
constexpr auto kTrimmed = [](const Call& call, const auto& p) {
  call.book.trim_graphs(static_cast<int16_t>(p.device));
};
constexpr auto kCaptureBegun = [](const Call& call, const auto& p) {
  call.book.set_capturing(p.hStream, true);
};

constexpr auto kEndCapture = [](const Call& call, const auto& p) {
  call.book.set_capturing(p.hStream, false);
};
constexpr auto kFree = [](const Call& call, const auto& p) {
  release(call, By::Address, number(p.dptr));
};
constexpr auto kFreeHost = [](const Call& call, const auto& p) {
  release(call, By::Address, number(p.p));
};
constexpr auto kRelease = [](const Call& call, const auto& p) {
  release(call, By::Handle, p.handle);
};
constexpr auto kUnmap = [](const Call& call, const auto& p) {
  release(call, By::Mapping, p.ptr, p.size);
};

enum class When : bool { OnSuccess, OnBothSides };

template <When kWhen, typename Parameters, const auto& kAction>
void handle(const Call& call) {
  if (kWhen == When::OnBothSides || has_succeeded(call))
    kAction(call, *static_cast<const Parameters*>(call.data.functionParams));
}

#define UNPIN_HANDLER(function, when, action) \
  Handler { CUPTI_DRIVER_TRACE_CBID_##function, handle<When::when, function##_params, action> }

constexpr std::array kHandlers{
    UNPIN_HANDLER(cuMemAlloc_v2, OnSuccess, kPlain),
    UNPIN_HANDLER(cuMemAllocPitch_v2, OnSuccess, kPitched),
    UNPIN_HANDLER(cuMemAllocManaged, OnSuccess, kManaged),
    UNPIN_HANDLER(cuMemFree_v2, OnBothSides, kFree),
    UNPIN_HANDLER(cuMemAllocAsync, OnSuccess, kStreamOrdered),
    UNPIN_HANDLER(cuMemAllocAsync_ptsz, OnSuccess, kStreamOrdered),
    UNPIN_HANDLER(cuMemAllocFromPoolAsync, OnSuccess, kFromPool),
    UNPIN_HANDLER(cuMemAllocFromPoolAsync_ptsz, OnSuccess, kFromPool),
    UNPIN_HANDLER(cuMemPoolCreate, OnSuccess, kPoolCreated),
    UNPIN_HANDLER(cuMemPoolDestroy, OnSuccess, kPoolDestroyed),
    UNPIN_HANDLER(cuDeviceGetDefaultMemPool, OnSuccess, kDefaultPoolOfDevice),
    UNPIN_HANDLER(cuDeviceGetMemPool, OnSuccess, kPoolOfDevice),
    UNPIN_HANDLER(cuMemGetDefaultMemPool, OnSuccess, kDefaultPoolOfLocation),
    UNPIN_HANDLER(cuMemGetMemPool, OnSuccess, kPoolOfLocation),
    UNPIN_HANDLER(cuMemFreeAsync, OnBothSides, kFree),
    UNPIN_HANDLER(cuMemFreeAsync_ptsz, OnBothSides, kFree),
    UNPIN_HANDLER(cuMemCreate, OnSuccess, kCreated),
    UNPIN_HANDLER(cuMemImportFromShareableHandle, OnSuccess, kImported),
    UNPIN_HANDLER(cuMemRetainAllocationHandle, OnSuccess, kRetained),
    UNPIN_HANDLER(cuMemMap, OnSuccess, kMapped),
    UNPIN_HANDLER(cuMemUnmap, OnBothSides, kUnmap),
    UNPIN_HANDLER(cuMemRelease, OnBothSides, kRelease),
    UNPIN_HANDLER(cuMemAllocHost_v2, OnSuccess, kPinned),
    UNPIN_HANDLER(cuMemHostAlloc, OnSuccess, kPinned),
    UNPIN_HANDLER(cuMemFreeHost, OnBothSides, kFreeHost),
    UNPIN_HANDLER(cuMemHostRegister_v2, OnSuccess, kRegistered),
    UNPIN_HANDLER(cuMemHostUnregister, OnBothSides, kFreeHost),
    UNPIN_HANDLER(cuIpcGetMemHandle, OnSuccess, kLent),
    UNPIN_HANDLER(cuIpcOpenMemHandle, OnSuccess, kOpened),
    UNPIN_HANDLER(cuIpcOpenMemHandle_v2, OnSuccess, kOpened),
    UNPIN_HANDLER(cuIpcCloseMemHandle, OnBothSides, kFree),
    UNPIN_HANDLER(cuGraphAddMemAllocNode, OnSuccess, kAllocationNode),
    UNPIN_HANDLER(cuGraphAddNode, OnSuccess, kAnyNode),
    UNPIN_HANDLER(cuGraphAddNode_v2, OnSuccess, kAnyNode),
    UNPIN_HANDLER(cuDeviceGraphMemTrim, OnSuccess, kTrimmed),
    UNPIN_HANDLER(cuStreamBeginCapture_v2, OnSuccess, kCaptureBegun),
    UNPIN_HANDLER(cuStreamBeginCapture_v2_ptsz, OnSuccess, kCaptureBegun),
    UNPIN_HANDLER(cuStreamBeginCaptureToGraph, OnSuccess, kCaptureBegun),
    UNPIN_HANDLER(cuStreamBeginCaptureToGraph_ptsz, OnSuccess, kCaptureBegun),
    UNPIN_HANDLER(cuStreamEndCapture, OnBothSides, kEndCapture),
    UNPIN_HANDLER(cuStreamEndCapture_ptsz, OnBothSides, kEndCapture),
};

}  // namespace

std::span<const Handler> handlers() { return kHandlers; }

}  // namespace unpin::cupti
