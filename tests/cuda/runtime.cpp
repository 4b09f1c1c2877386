// What PyTorch asks of the CUDA runtime and has a use for. It is loaded with LD_PRELOAD.
#include <dlfcn.h>

#include <atomic>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "doubles.h"

namespace {

thread_local cudaError_t last_error = cudaSuccess;
std::atomic<uint64_t> handles = 0;
std::atomic<cudaStream_t> capturing = nullptr;
std::atomic<uint64_t> captures = 0;

// The two interfaces number the errors that arise here alike.
cudaError_t from_driver(CUresult result) {
  return result == CUDA_SUCCESS ? cudaSuccess : last_error = static_cast<cudaError_t>(result);
}

template <typename T>
cudaError_t answer(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
  return cudaSuccess;
}

template <typename Handle>
cudaError_t make(Handle* handle) {
  return answer(handle, std::bit_cast<Handle>(handles += 0x1000));
}

CUresult do_nothing() { return CUDA_SUCCESS; }

}  // namespace

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "unknown error";
}

cudaError_t cudaDriverGetVersion(int* driverVersion) { return answer(driverVersion, CUDA_VERSION); }
cudaError_t cudaGetDevice(int* device) { return from_driver(cuCtxGetDevice(device)); }

cudaError_t cudaGetDeviceCount(int* count) {
  cuInit(0);
  return answer(count, kDevices);
}

cudaError_t cudaSetDevice(int device) {
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, device);
  return from_driver(cuCtxSetCurrent(context));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
  *prop = {.name = "Simulated GPU",
           .totalGlobalMem = kDeviceBytes,
           .sharedMemPerBlock = 49152,
           .warpSize = 32,
           .maxThreadsPerBlock = 1024,
           .maxThreadsDim = {1024, 1024, 64},
           .maxGridSize = {INT32_MAX, 65535, 65535},
           .major = 9,
           .multiProcessorCount = 132,
           .maxThreadsPerMultiProcessor = 2048};
  return cudaSuccess;
}

// CUDA 12's is the same as far as the compute capability, and has the later fields further on.
cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* prop, int device) {
  constexpr size_t kProcessors = 388, kThreadsPerProcessor = 624;
  cudaGetDeviceProperties(prop, device);
  char* const bytes = reinterpret_cast<char*>(prop);
  std::memcpy(bytes + kThreadsPerProcessor, &prop->maxThreadsPerMultiProcessor, sizeof(int));
  std::memcpy(bytes + kProcessors, &prop->multiProcessorCount, sizeof(int));
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return from_driver(cuMemGetInfo(free, total));
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return from_driver(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(devPtr), size));
}

cudaError_t cudaFree(void* devPtr) {
  return devPtr == nullptr ? cudaSuccess
                           : from_driver(cuMemFree(std::bit_cast<CUdeviceptr>(devPtr)));
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned flags) {
  return from_driver(cuMemHostAlloc(pHost, size, flags));
}

cudaError_t cudaFreeHost(void* ptr) { return from_driver(cuMemFreeHost(ptr)); }

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* devPtr) {
  return from_driver(cuIpcGetMemHandle(reinterpret_cast<CUipcMemHandle*>(handle),
                                       std::bit_cast<CUdeviceptr>(devPtr)));
}

cudaError_t cudaIpcOpenMemHandle(void** devPtr, cudaIpcMemHandle_t handle, unsigned flags) {
  return from_driver(cuIpcOpenMemHandle(reinterpret_cast<CUdeviceptr*>(devPtr),
                                        std::bit_cast<CUipcMemHandle>(handle), flags));
}

cudaError_t cudaIpcCloseMemHandle(void* devPtr) {
  return from_driver(cuIpcCloseMemHandle(std::bit_cast<CUdeviceptr>(devPtr)));
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t /*handle*/) {
  return make(event);
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return from_driver(cuMemAllocAsync(reinterpret_cast<CUdeviceptr*>(devPtr), size, hStream));
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  return from_driver(cuMemFreeAsync(std::bit_cast<CUdeviceptr>(devPtr), hStream));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned /*flags*/,
                                         int /*priority*/) {
  return make(pStream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return make(event); }

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  answer(leastPriority, 0);
  return answer(greatestPriority, -3);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  capturing = stream;
  ++captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* pGraph) {
  capturing = nullptr;
  return make(pGraph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  const bool is_active = stream != nullptr && stream == capturing;
  return answer(pCaptureStatus,
                is_active ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                        unsigned long long* id) {
  answer(id, captures);
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream,
                                     cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* /*graph_out*/,
                                     const cudaGraphNode_t** /*dependencies_out*/,
                                     const cudaGraphEdgeData** /*edgeData_out*/,
                                     size_t* /*numDependencies_out*/) {
  return cudaStreamGetCaptureInfo_v2(stream, captureStatus_out, id_out);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t /*graph*/,
                                          unsigned long long /*flags*/) {
  return make(pGraphExec);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr,
                                             unsigned /*cudaVersion*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  *funcPtr = ::dlsym(RTLD_DEFAULT, symbol);
  if (*funcPtr == nullptr) *funcPtr = reinterpret_cast<void*>(do_nothing);
  return answer(driverStatus, cudaDriverEntryPointSuccess);
}

// A handle needs some of the device's memory.
int cublasCreate_v2(void** handle) {
  constexpr int kAllocationFailed = 3;
  size_t free = 0;
  size_t total = 0;
  cuMemGetInfo(&free, &total);
  return free < size_t{1} << 20U ? kAllocationFailed : make(handle);
}

}  // extern "C"
