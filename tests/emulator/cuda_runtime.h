// As much of CUDA as cpp/cuda uses, on the host, so that its kernels can be tested without a GPU.
//
// Each thread of a block is a fiber that runs until it must wait, and a warp runs as far ahead of the others
// as the barriers allow. Blocks alternate between ascending and descending order of threads. A missing
// barrier therefore tends to change a result, and one that some thread never reaches fails the launch.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>

#define CUDART_VERSION 13000
#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __expf expf
#define __popcll __builtin_popcountll

struct dim3 {
  dim3(unsigned size = 1) : x(size) {}
  unsigned x;
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyDeviceToHost };
enum cudaDeviceAttr { cudaDevAttrMultiProcessorCount };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

namespace emulator {

cudaError_t run_grid(dim3 blocks, dim3 threads, const std::function<void()>& kernel);

// Waits for the whole warp, and returns what each of its lanes offered.
const uint64_t* exchange(uint64_t offer);

}  // namespace emulator

bool __syncthreads_or(bool vote);
inline void __syncthreads() { __syncthreads_or(false); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  const uint64_t* offers = emulator::exchange(bits);
  std::memcpy(&value, offers + (threadIdx.x % 32 ^ distance), sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* votes = emulator::exchange(vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= votes[lane] << lane;
  return ballot;
}

template <class T>
T atomicAdd(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
T atomicMin(T* address, T value) {
  return std::exchange(*address, T{std::min(*address, value)});
}

inline int atomicOr(int* address, int value) { return std::exchange(*address, *address | value); }

template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, Arguments... arguments) {
  return emulator::run_grid(config->gridDim, config->blockDim, [&] { kernel(arguments...); });
}

inline cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
  std::memset(to, byte, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

inline cudaError_t cudaGetLastError() { return cudaSuccess; }

inline cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

// One multiprocessor, so that small inputs already make blocks loop over their work.
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr, int) {
  *value = 1;
  return cudaSuccess;
}

inline const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorLaunchFailure ? "a barrier or shuffle was not reached by all of its threads"
                                          : "invalid launch configuration";
}
