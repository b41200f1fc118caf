// Reductions over the entries of each row, a result for each column, in an order that the shapes decide.
//
// A team of lanes takes a row and up to 32 columns. A long row would keep one team busy while the device
// idles, so all the teams of its block share it, and their parts are combined in the order of the teams.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/gpu.cuh"

namespace gbd::gpu {

struct Sum {
  __device__ static float identity() { return 0; }
  __device__ static float combine(float a, float b) { return a + b; }
};

struct Maximum {
  __device__ static float identity() { return -INFINITY; }
  __device__ static float combine(float a, float b) { return fmaxf(a, b); }
};

// Rows of equal length that cover `total` entries. It stands in for the offsets of a Csr.
struct EvenOffsets {
  int64_t length;
  int64_t total;

  __device__ int64_t operator[](int64_t row) const { return row * length < total ? row * length : total; }
};

template <class Reduction, class Offsets, class Term, class Finish>
__global__ void __launch_bounds__(kBlock)
    reduce_segments(Offsets offsets, int64_t rows, int columns, int lanes, Term term, Finish finish) {
  constexpr int64_t kLongRow = 96;
  __shared__ float parts[kBlock];
  const int teams = kBlock / lanes, team = threadIdx.x / lanes, strips = (columns + lanes - 1) / lanes;
  const int column = blockIdx.x % strips * lanes + threadIdx.x % lanes;
  const int64_t first_row = int64_t{blockIdx.x} / strips * teams, own_row = first_row + team;
  const auto is_long = [&](int64_t row) { return row < rows && offsets[row + 1] - offsets[row] > kLongRow; };
  const auto reduce = [&](int64_t row, int skip, int step) {
    float value = Reduction::identity();
    const int64_t end = offsets[row + 1];
#pragma unroll 4
    for (int64_t entry = offsets[row] + skip; entry < end; entry += step) {
      value = Reduction::combine(value, term(row, entry, column));
    }
    return value;
  };

  if (own_row < rows && column < columns && !is_long(own_row)) finish(own_row, column, reduce(own_row, 0, 1));
  if (!__syncthreads_or(is_long(own_row))) return;
  for (int64_t row = first_row; row < first_row + teams; ++row) {
    if (!is_long(row)) continue;  // the same for the whole block
    if (column < columns) parts[threadIdx.x] = reduce(row, team, teams);
    __syncthreads();
    if (team == 0 && column < columns) {
      float value = Reduction::identity();
      for (int at = threadIdx.x; at < kBlock; at += lanes) value = Reduction::combine(value, parts[at]);
      finish(row, column, value);
    }
    __syncthreads();  // the parts are read before the next row's are written
  }
}

// Calls term(row, entry, column) exactly once for each entry and column, and finish(row, column, result).
template <class Reduction, class Offsets, class Term, class Finish>
void reduce_rows(Context& context, Offsets offsets, int64_t rows, int64_t columns, Term term, Finish finish) {
  if (columns > INT32_MAX - kWarp) throw std::length_error("a matrix has too many columns for CUDA");
  const int lanes = std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(columns, kWarp)));
  launch(context, reduce_segments<Reduction, Offsets, Term, Finish>,
         ceil_div(rows, kBlock / lanes) * ceil_div(columns, lanes), kBlock, offsets, rows,
         static_cast<int>(columns), lanes, term, finish);
}

}  // namespace gbd::gpu
