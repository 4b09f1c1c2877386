// What the StreamExecutor of JAX and TensorFlow asks of the CUDA driver, beyond memory.
#include <atomic>
#include <bit>
#include <cstdio>

#include "doubles.h"

namespace {

template <typename T>
CUresult tell(T* place, std::type_identity_t<T> value) {
  *place = value;
  return CUDA_SUCCESS;
}

template <typename Handle>
CUresult make_handle(Handle* handle) {
  static std::atomic<uint64_t> handles = 0;
  return tell(handle, std::bit_cast<Handle>(handles += 0x1000));
}

int value_of(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 9;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED: return 1;
    default: return 0;
  }
}

}  // namespace

CUresult cuDeviceGetCount(int* count) { return tell(count, kDevices); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return tell(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*dev*/) { return tell(bytes, kDeviceBytes); }

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  return tell(pi, value_of(attrib));
}

CUresult cuDeviceGetName(char* name, int len, CUdevice /*dev*/) {
  std::snprintf(name, len, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* pciBusId, int len, CUdevice dev) {
  std::snprintf(pciBusId, len, "0000:0%d:00.0", dev);
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* canAccessPeer, CUdevice /*dev*/, CUdevice /*peerDev*/) {
  return tell(canAccessPeer, 0);
}

CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*prop*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return tell(granularity, size_t{2} << 20U);
}

CUresult cuStreamCreate(CUstream* phStream, unsigned /*Flags*/) { return make_handle(phStream); }
CUresult cuEventCreate(CUevent* phEvent, unsigned /*Flags*/) { return make_handle(phEvent); }

CUresult cuStreamCreateWithPriority(CUstream* phStream, unsigned /*flags*/, int /*priority*/) {
  return make_handle(phStream);
}

// No work is ever queued, so the stream has reached the function at once.
CUresult cuLaunchHostFunc(CUstream /*hStream*/, CUhostFn fn, void* userData) {
  fn(userData);
  return CUDA_SUCCESS;
}
