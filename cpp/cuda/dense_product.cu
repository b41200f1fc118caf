// Dense products. A block makes a 64 x 64 tile of the result from slabs in shared memory, 4 x 4 a thread.
//
// cuBLAS would not gather rows or fuse the epilogue, and would tie the module to a shared library.
#include <algorithm>

#include "cuda/epilogue.cuh"

namespace gbd {
namespace gpu {

constexpr int kTile = 64, kDepth = 32, kOwn = Packet<float>::kSize;
static_assert(kTile * kTile == kBlock * kOwn * kOwn);

// slab[k][i]. The padding spreads a transposed write over the banks, and keeps rows aligned.
using Slab = float[kDepth][kTile + 4];

// One thread's part of a slab, on its way there.
constexpr int kRounds = kTile * kDepth / kBlock;
using Share = float[kRounds];

// A factor, indexed by (i, k) where k is summed over: k runs along its rows, or down them.
template <bool SumsAlongRows>
struct Factor {
  Rows rows;

  GBD_SHARED int64_t extent() const { return SumsAlongRows ? rows.count : rows.matrix.cols; }
  GBD_SHARED int64_t depth() const { return SumsAlongRows ? rows.matrix.cols : rows.count; }

  // What lies outside the factor is zero.
  __device__ void fetch(int64_t first, int64_t k_begin, int64_t k_end, Share& share) const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int64_t i = first + own_i(round), k = k_begin + own_k(round);
      const bool inside = i < extent() && k < k_end;
      share[round] = !inside ? 0 : SumsAlongRows ? rows.row(i)[k] : rows.row(k)[i];
    }
  }

  __device__ void store(const Share& share, Slab& slab) const {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) slab[own_k(round)][own_i(round)] = share[round];
  }

  // A thread's places in a slab. Neighbouring threads read neighbouring addresses.
  __device__ static int own_i(int round) {
    return SumsAlongRows ? (round * kBlock + threadIdx.x) / kDepth : threadIdx.x % kTile;
  }
  __device__ static int own_k(int round) {
    return SumsAlongRows ? threadIdx.x % kDepth : (round * kBlock + threadIdx.x) / kTile;
  }
};

// The sum over k is cut into slices of `slice_depth`, whose results stand one below the other.
template <class Left, class Right>
__global__ void __launch_bounds__(kBlock)
    multiply_tiles(Left left, Right right, int64_t slice_depth, Finish finish) {
  __shared__ __align__(16) Slab a, b;
  const unsigned down = ceil_div(left.extent(), kTile), across = ceil_div(right.extent(), kTile);
  const int64_t slice = blockIdx.x / across / down;
  const int64_t top = int64_t{blockIdx.x / across % down} * kTile,
                side = int64_t{blockIdx.x % across} * kTile;
  const int own_top = threadIdx.x / (kTile / kOwn) * kOwn, own_side = threadIdx.x % (kTile / kOwn) * kOwn;
  const int64_t k_end = (slice + 1) * slice_depth < left.depth() ? (slice + 1) * slice_depth : left.depth();

  Packet<float> sums[kOwn] = {};
  Share next_a, next_b;
  left.fetch(top, slice * slice_depth, k_end, next_a);
  right.fetch(side, slice * slice_depth, k_end, next_b);
  for (int64_t k_next = slice * slice_depth + kDepth; k_next < k_end + kDepth; k_next += kDepth) {
    left.store(next_a, a);
    right.store(next_b, b);
    __syncthreads();
    if (k_next < k_end) {  // the next slabs arrive while these are multiplied
      left.fetch(top, k_next, k_end, next_a);
      right.fetch(side, k_next, k_end, next_b);
    }
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      for (int i = 0; i < kOwn; ++i) {
        for (int j = 0; j < kOwn; ++j) sums[i].values[j] += a[k][own_top + i] * b[k][own_side + j];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t row = slice * left.extent() + top + own_top + i, column = side + own_side;
    if (top + own_top + i >= left.extent() || column >= right.extent()) return;
    if (finish.takes_packets()) {
      finish(row, column / kOwn, sums[i]);
      continue;
    }
#pragma unroll
    for (int j = 0; j < kOwn; ++j) {
      if (column + j < right.extent()) finish(row, column + j, sums[i].values[j]);
    }
  }
}

template <class Left, class Right>
void multiply(Context& context, Left left, Right right, int64_t slices, Finish finish) {
  const int64_t tiles = ceil_div(left.extent(), kTile) * ceil_div(right.extent(), kTile);
  launch(context, multiply_tiles<Left, Right>, tiles * slices, kBlock, left, right,
         ceil_div(left.depth(), slices), finish);
}

inline Rows all_rows(Matrix<const float> matrix) { return {matrix, nullptr, matrix.rows}; }

}  // namespace gpu

using namespace gpu;

void dense_product(Context& context, Rows h, Matrix<const float> w, bool transposed, const Epilogue& epilogue,
                   Matrix<float> out) {
  transposed ? multiply(context, Factor<true>{h}, Factor<true>{all_rows(w)}, 1, {epilogue, out})
             : multiply(context, Factor<true>{h}, Factor<false>{all_rows(w)}, 1, {epilogue, out});
}

// The result has few tiles and a long sum, so the sum is sliced until there are blocks enough.
void weight_gradient(Context& context, Rows h, Matrix<const float> gradient, Matrix<float> out) {
  constexpr int64_t kEnoughBlocks = 512, kShortestSlice = kDepth;
  const int64_t size = out.rows * out.cols, most = kEnoughBlocks * kTile * kTile / (size + kTile * kTile);
  const int64_t slices = std::max<int64_t>(std::min(h.count / kShortestSlice, most), 1);
  float* parts = slices == 1 ? out.data : context.scratch<float>(slices * size);
  multiply(context, Factor<false>{h}, Factor<false>{all_rows(gradient)}, slices,
           {{}, {parts, slices * out.rows, out.cols}});
  if (slices > 1) column_sums(context, {parts, slices, size}, {out.data, size});
}

}  // namespace gbd
