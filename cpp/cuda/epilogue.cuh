// Storing one element of a product, through its bias, nonlinearity and dropout.
#pragma once

#include "core/layers.hpp"
#include "cuda/gpu.cuh"

namespace gbd::gpu {

__device__ inline float dropout_factor(const DropoutMask& mask, int64_t position) {
  return mask.active() ? mask.factor<float>(static_cast<uint32_t>(position)) : 1;
}

struct Finish {
  Epilogue epilogue;
  Matrix<float> out;

  __device__ void operator()(int64_t row, int64_t column, float v) const {
    const int64_t at = row * out.cols + column;
    if (epilogue.gate) {
      v = through_nonlinearity(epilogue.nonlinearity, v, epilogue.gate[at] * (1 - epilogue.dropout.rate));
    } else {
      if (epilogue.bias) v += epilogue.bias[column];
      v = apply_nonlinearity(epilogue.nonlinearity, v, [](float x) { return expf(x); });
    }
    out.data[at] = epilogue.dropout.rate > 0 ? v * dropout_factor(DropoutMask(epilogue.dropout), at) : v;
  }
};

}  // namespace gbd::gpu
