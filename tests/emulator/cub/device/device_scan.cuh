#pragma once

#include <cuda_runtime.h>

#include <numeric>

namespace cub {

struct DeviceScan {
  static cudaError_t ExclusiveSum(void* workspace, size_t& bytes, int64_t* values, int64_t count,
                                  cudaStream_t) {
    if (workspace) std::exclusive_scan(values, values + count, values, int64_t{0});
    bytes = 1;
    return cudaSuccess;
  }
};

}  // namespace cub
