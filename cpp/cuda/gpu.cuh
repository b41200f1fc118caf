// Launching on torch's current stream. Every call of the CUDA runtime is in this file or in scan.cu.
//
// The bindings have made the tensors' device the current one. Only read() waits for the device, so a kernel
// that does not use it can be captured in a CUDA graph.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>
#include <type_traits>

#include "core/views.hpp"

namespace gbd::gpu {

inline constexpr int kWarp = 32, kBlock = 256;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears it, or CUB would report it again in a later call
  throw std::runtime_error(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

inline cudaStream_t stream_of(const Context& context) { return static_cast<cudaStream_t>(context.stream()); }

template <class... Parameters>
void launch(Context& context, void (*kernel)(Parameters...), int64_t blocks, int threads,
            std::type_identity_t<Parameters>... arguments) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::length_error("the input is too large for one CUDA launch");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.stream = stream_of(context);
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class T>
T* fill_bytes(Context& context, T* array, int64_t count, int byte) {
  if (count > 0) check(cudaMemsetAsync(array, byte, count * sizeof(T), stream_of(context)), "filling memory");
  return array;
}

template <class T>
T* zeros(Context& context, int64_t count) {
  return fill_bytes(context, context.scratch<T>(count), count, 0);
}

// For a size or a verdict that the host cannot go on without.
template <class T>
T read(Context& context, const T* on_device) {
  T value;
  check(cudaMemcpyAsync(&value, on_device, sizeof value, cudaMemcpyDeviceToHost, stream_of(context)),
        "reading a count");
  check(cudaStreamSynchronize(stream_of(context)), "waiting for kernels");
  return value;
}

inline int multiprocessors() {
  int device, count;
  check(cudaGetDevice(&device), "finding the device");
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device), "asking about the device");
  return count;
}

inline int driver_version() {
  int version;
  check(cudaDriverGetVersion(&version), "asking about the driver");
  return version;
}

// Replaces each value by the sum of those before it.
void exclusive_scan(Context& context, Span<int64_t> values);

__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

template <class Body>
__global__ void __launch_bounds__(kBlock) each_item(int64_t count, Body body) {
  if (thread_number() < count) body(thread_number());
}

// Calls body(item) on a thread for each item.
template <class Body>
void for_each(Context& context, int64_t count, Body body) {
  launch(context, each_item<Body>, ceil_div(count, kBlock), kBlock, count, body);
}

}  // namespace gbd::gpu
