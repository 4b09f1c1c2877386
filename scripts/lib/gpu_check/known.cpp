// A library that makes CUDA allocations of known sizes, for the ledger to be held against.
// Each function returns 0, or the line of the call that failed.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <map>
#include <thread>
#include <vector>

#define CHECK(call) \
  if ((call) != 0) return __LINE__

namespace {

constexpr size_t kMiB = size_t{1} << 20U;

int use_device() {
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  return 0;
}

/// Leaves memory that only its mapping keeps.
int back(CUdeviceptr start, size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemCreate(&handle, bytes, &properties, 0));
  CHECK(cuMemMap(start, bytes, 0, handle, 0));
  CHECK(cuMemRelease(handle));
  return 0;
}

std::map<CUdeviceptr, size_t> pool_segments;

// Of four pieces, the first is kept by its mapping and the second by a retained handle.
int allocate_virtual() {
  constexpr size_t kPiece = 32 * kMiB;
  CUdeviceptr start = 0;
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemAddressReserve(&start, 4 * kPiece, 0, 0, 0));
  for (size_t piece = 0; piece < 4; ++piece) CHECK(back(start + piece * kPiece, kPiece));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  CHECK(cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(start + kPiece)));
  CHECK(cuMemUnmap(start + kPiece, 3 * kPiece));
  return 0;
}

int churn(size_t rounds) {
  CHECK(use_device());
  CUdeviceptr address = 0;
  for (size_t round = 0; round < rounds; ++round) {
    CHECK(cuMemAlloc(&address, 2 * kMiB));
    CHECK(cuMemFree(address));
  }
  CHECK(cuMemAlloc(&address, 2 * kMiB));
  return 0;
}

}  // namespace

/// Leaves, in MiB: 26 plain (16 through the runtime, 8 through the driver and 2 pitched), 4
/// managed, 6 stream-ordered, 64 virtual, 3 pinned and 1 registered.
extern "C" int known_allocate() {
  alignas(4096) static char registered[kMiB];
  void* pointer = nullptr;
  CUdeviceptr address = 0;
  size_t pitch = 0;
  CHECK(use_device());
  CHECK(cudaMalloc(&pointer, 16 * kMiB));
  CHECK(cudaMalloc(&pointer, 100 * kMiB));
  CHECK(cudaFree(pointer));
  CHECK(cuMemAlloc(&address, 8 * kMiB));
  CHECK(cuMemAllocPitch(&address, &pitch, 1000, 2048, 4));
  CHECK(pitch - 1024);
  CHECK(cuMemAllocManaged(&address, 4 * kMiB, CU_MEM_ATTACH_GLOBAL));
  CHECK(cuMemAllocAsync(&address, 6 * kMiB, nullptr));
  CHECK(cuMemAllocAsync(&address, 10 * kMiB, nullptr));
  CHECK(cuMemFreeAsync(address, nullptr));
  CHECK(cuMemHostAlloc(&pointer, 3 * kMiB, 0));
  CHECK(cuMemHostAlloc(&pointer, 5 * kMiB, 0));
  CHECK(cuMemFreeHost(pointer));
  CHECK(cuMemHostRegister(registered, kMiB, 0));
  CHECK(cuMemAlloc(&address, size_t{1} << 50U) != CUDA_ERROR_OUT_OF_MEMORY);
  return allocate_virtual();
}

/// Each thread allocates and frees for `rounds`, then leaves 2 MiB.
extern "C" int known_churn(int threads, int rounds) {
  std::atomic<int> failure = 0;
  std::vector<std::thread> workers(threads);
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      if (const int line = churn(rounds)) failure = line;
    });
  }
  for (std::thread& worker : workers) worker.join();
  return failure;
}

extern "C" int known_end_context() {
  CHECK(cuDevicePrimaryCtxReset(0));
  return 0;
}

/// Leaves 8 MiB from a stream-ordered pool of the host's memory.
extern "C" int known_allocate_from_host_pool() {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA;
  CUmemoryPool pool = nullptr;
  CUdeviceptr address = 0;
  CHECK(use_device());
  CHECK(cuMemPoolCreate(&pool, &properties));
  CHECK(cuMemAllocFromPoolAsync(&address, 8 * kMiB, pool, nullptr));
  return 0;
}

// The allocator of a MemPool that can sleep, as vLLM's does.
extern "C" CUdeviceptr known_pool_allocate(size_t bytes, int /*device*/, CUstream /*stream*/) {
  CUdeviceptr start = 0;
  if (cuMemAddressReserve(&start, bytes, 0, 0, 0) != 0 || back(start, bytes) != 0) return 0;
  pool_segments[start] = bytes;
  return start;
}

extern "C" void known_pool_free(CUdeviceptr start, size_t bytes, int /*device*/,
                                CUstream /*stream*/) {
  if (pool_segments.erase(start) != 0) cuMemUnmap(start, bytes);
}

extern "C" int known_pool_sleep() {
  for (const auto& [start, bytes] : pool_segments) CHECK(cuMemUnmap(start, bytes));
  pool_segments.clear();
  return 0;
}
