// The memory functions of the CUDA driver. Device addresses come from one huge reservation that
// cannot be read, and the address that was freed last is handed out first.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "doubles.h"

namespace {

constexpr uint64_t kGrain = uint64_t{2} << 20U;
constexpr int kNoDevice = -1;

struct Piece {
  uint64_t bytes;
  int device;  // that it is charged to
  int holds = 1;
  bool ends_with_context = false;
};

struct Machine {
  std::mutex mutex;
  uint64_t next_address = 0;
  std::map<uint64_t, Piece> live;  // by address or by handle
  std::map<uint64_t, uint64_t> mapped;
  std::map<uint64_t, std::vector<uint64_t>> freed;  // by size
  std::map<void*, uint64_t> pinned;
  std::vector<int> visible{0, 1};
  Usage* usage = new Usage{};

  uint64_t& used(int device) { return usage->at(visible.at(device)); }
  uint64_t& open_context(int device) {
    return used(device) = std::max(used(device), kContextBytes);
  }
};

Machine& machine = *new Machine;
thread_local int current_device = 0;

CUcontext context_of(int device) { return std::bit_cast<CUcontext>(uint64_t{1} + device); }

template <typename Parameters, typename Work>
CUresult traced(CUpti_CallbackId id, const Parameters& parameters, Work work) {
  CUresult result = CUDA_ERROR_UNKNOWN;
  CUpti_CallbackData data{.callbackSite = CUPTI_API_ENTER,
                          .functionParams = &parameters,
                          .functionReturnValue = &result,
                          .context = context_of(current_device)};
  cupti_double_report(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  {
    const std::scoped_lock lock(machine.mutex);
    result = work();
  }
  data.callbackSite = CUPTI_API_EXIT;
  cupti_double_report(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  return result;
}

#define TRACED(function, work, ...) \
  traced(CUPTI_DRIVER_TRACE_CBID_##function, function##_params{__VA_ARGS__}, [&] { return work; })

template <typename Key>
CUresult take(Key* key, Piece piece) {
  if (piece.device != kNoDevice) {
    uint64_t& used = machine.open_context(piece.device);
    if (piece.bytes > kDeviceBytes - kReservedBytes - used) return CUDA_ERROR_OUT_OF_MEMORY;
    used += piece.bytes;
  }
  std::vector<uint64_t>& freed = machine.freed[piece.bytes];
  if (freed.empty()) {
    freed.push_back(machine.next_address);
    machine.next_address += (piece.bytes + kGrain - 1) / kGrain * kGrain;
  }
  *key = std::bit_cast<Key>(freed.back());
  machine.live.emplace(freed.back(), piece);
  freed.pop_back();
  return CUDA_SUCCESS;
}

CUresult give_back(uint64_t key) {
  const auto found = machine.live.find(key);
  if (found == machine.live.end()) return CUDA_ERROR_INVALID_VALUE;
  Piece& piece = found->second;
  if (--piece.holds != 0) return CUDA_SUCCESS;
  if (piece.device != kNoDevice) machine.used(piece.device) -= piece.bytes;
  machine.freed[piece.bytes].push_back(key);
  machine.live.erase(found);
  return CUDA_SUCCESS;
}

CUresult pin(void** start, uint64_t bytes) {
  *start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (*start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  machine.pinned[*start] = bytes;
  return CUDA_SUCCESS;
}

CUresult unpin(void* start) {
  const auto piece = machine.pinned.extract(start);
  return piece && ::munmap(start, piece.mapped()) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

struct IpcHandle {
  uint64_t pid, address, bytes;
};

CUresult share(CUipcMemHandle* handle, uint64_t address) {
  const auto piece = machine.live.find(address);
  if (piece == machine.live.end()) return CUDA_ERROR_INVALID_VALUE;
  const IpcHandle fields{static_cast<uint64_t>(::getpid()), address, piece->second.bytes};
  *handle = {};
  std::memcpy(handle->reserved, &fields, sizeof fields);
  return CUDA_SUCCESS;
}

/// The memory stays charged to the process that shared it.
CUresult open_shared(CUdeviceptr* address, const CUipcMemHandle& handle) {
  IpcHandle fields{};
  std::memcpy(&fields, handle.reserved, sizeof fields);
  machine.open_context(current_device);
  return take(address, {fields.bytes, kNoDevice});
}

/// A pool's handle points at its location.
CUresult make_pool(CUmemoryPool* pool, const CUmemLocation& location) {
  *pool = reinterpret_cast<CUmemoryPool>(new CUmemLocation(location));
  return CUDA_SUCCESS;
}

int device_of(CUmemoryPool pool) {
  const auto& location = *reinterpret_cast<const CUmemLocation*>(pool);
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : kNoDevice;
}

CUresult map(uint64_t address, uint64_t handle) {
  machine.mapped[address] = handle;
  ++machine.live.at(handle).holds;
  return CUDA_SUCCESS;
}

CUresult unmap(uint64_t address, uint64_t bytes) {
  for (auto place = machine.mapped.lower_bound(address);
       place != machine.mapped.end() && place->first < address + bytes;
       place = machine.mapped.erase(place))
    give_back(place->second);
  return CUDA_SUCCESS;
}

CUresult retain(CUmemGenericAllocationHandle* handle, void* address) {
  *handle = std::prev(machine.mapped.upper_bound(std::bit_cast<uint64_t>(address)))->second;
  ++machine.live.at(*handle).holds;
  return CUDA_SUCCESS;
}

void start() {
  void* space = ::mmap(nullptr, uint64_t{4} << 40U, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  machine.next_address = (std::bit_cast<uint64_t>(space) / kGrain + 1) * kGrain;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"); visible && *visible == '1')
    machine.visible = {1, 0};
  if (const char* folder = std::getenv("GPU_DOUBLE_FOLDER")) {
    const std::string path = std::string(folder) + "/" + std::to_string(::getpid());
    const int file = ::open(path.c_str(), O_CREAT | O_RDWR, 0600);
    if (::ftruncate(file, sizeof(Usage)) != 0) std::abort();
    machine.usage = static_cast<Usage*>(
        ::mmap(nullptr, sizeof(Usage), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    ::close(file);
  }
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (void* tool = path == nullptr ? nullptr : ::dlopen(path, RTLD_NOW))
    reinterpret_cast<int (*)()>(::dlsym(tool, "InitializeInjection"))();
}

}  // namespace

CUresult cuInit(unsigned /*Flags*/) {
  static std::once_flag once;
  std::call_once(once, start);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
  current_device = static_cast<int>(std::bit_cast<uint64_t>(ctx) - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  *pctx = context_of(current_device);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = current_device;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice dev) {
  const std::scoped_lock lock(machine.mutex);
  machine.open_context(dev);
  *pctx = context_of(dev);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned* flags, int* active) {
  *flags = 0;
  *active = int{machine.used(dev) != 0};
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice dev) {
  const CUpti_ResourceData data{.context = context_of(dev)};
  cupti_double_report(CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                      &data);
  const std::scoped_lock lock(machine.mutex);
  for (const auto& [key, piece] : std::map(machine.live)) {
    if (piece.device == dev && piece.ends_with_context) give_back(key);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = kDeviceBytes - kReservedBytes;
  *free = *total - machine.used(current_device);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* dptr, size_t bytesize) {
  return TRACED(cuMemAlloc_v2, take(dptr, {bytesize, current_device, 1, true}), dptr, bytesize);
}

CUresult cuMemAllocPitch(CUdeviceptr* dptr, size_t* pPitch, size_t WidthInBytes, size_t Height,
                         unsigned ElementSizeBytes) {
  *pPitch = (WidthInBytes + 511) / 512 * 512;
  return TRACED(cuMemAllocPitch_v2, take(dptr, {*pPitch * Height, current_device, 1, true}), dptr,
                pPitch, WidthInBytes, Height, ElementSizeBytes);
}

CUresult cuMemAllocManaged(CUdeviceptr* dptr, size_t bytesize, unsigned flags) {
  return TRACED(cuMemAllocManaged, take(dptr, {bytesize, kNoDevice}), dptr, bytesize, flags);
}

CUresult cuMemFree(CUdeviceptr dptr) { return TRACED(cuMemFree_v2, give_back(dptr), dptr); }

CUresult cuMemAllocAsync(CUdeviceptr* dptr, size_t bytesize, CUstream hStream) {
  return TRACED(cuMemAllocAsync, take(dptr, {bytesize, current_device}), dptr, bytesize, hStream);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* poolProps) {
  return TRACED(cuMemPoolCreate, make_pool(pool, poolProps->location), pool, poolProps);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream) {
  return TRACED(cuMemAllocFromPoolAsync, take(dptr, {bytesize, device_of(pool)}), dptr, bytesize,
                pool, hStream);
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* pHandle, CUdeviceptr dptr) {
  return TRACED(cuIpcGetMemHandle, share(pHandle, dptr), pHandle, dptr);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* pdptr, CUipcMemHandle handle, unsigned Flags) {
  return TRACED(cuIpcOpenMemHandle_v2, open_shared(pdptr, handle), pdptr, handle, Flags);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr) {
  return TRACED(cuIpcCloseMemHandle, give_back(dptr), dptr);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
  return TRACED(cuMemFreeAsync, give_back(dptr), dptr, hStream);
}

CUresult cuMemHostAlloc(void** pp, size_t bytesize, unsigned Flags) {
  return TRACED(cuMemHostAlloc, pin(pp, bytesize), pp, bytesize, Flags);
}

CUresult cuMemFreeHost(void* p) { return TRACED(cuMemFreeHost, unpin(p), p); }

CUresult cuMemHostRegister(void* p, size_t bytesize, unsigned Flags) {
  return TRACED(cuMemHostRegister_v2, CUDA_SUCCESS, p, bytesize, Flags);
}

CUresult cuMemAddressReserve(CUdeviceptr* ptr, size_t size, size_t /*alignment*/,
                             CUdeviceptr /*addr*/, unsigned long long /*flags*/) {
  const std::scoped_lock lock(machine.mutex);
  return take(ptr, {size, kNoDevice});
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* prop, unsigned long long flags) {
  return TRACED(cuMemCreate, take(handle, {size, prop->location.id}), handle, size, prop, flags);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return TRACED(cuMemRelease, give_back(handle), handle);
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return TRACED(cuMemMap, map(ptr, handle), ptr, size, offset, handle, flags);
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size) {
  return TRACED(cuMemUnmap, unmap(ptr, size), ptr, size);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* addr) {
  return TRACED(cuMemRetainAllocationHandle, retain(handle, addr), handle, addr);
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
  return TRACED(cuStreamBeginCapture_v2, CUDA_SUCCESS, hStream, mode);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph* phGraph) {
  return TRACED(cuStreamEndCapture, CUDA_SUCCESS, hStream, phGraph);
}

/// A free that the driver turns down although the address is good.
extern "C" CUresult driver_double_refuse_free(CUdeviceptr dptr) {
  return TRACED(cuMemFree_v2, CUDA_ERROR_NOT_PERMITTED, dptr);
}
