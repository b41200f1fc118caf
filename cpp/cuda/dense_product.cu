// Dense products. A block makes a 64 x 64 tile of the result from slabs in shared memory, 4 x 4 a thread.
//
// cuBLAS would not gather rows or fuse the epilogue, and would tie the module to a shared library.
#include <algorithm>

#include "cuda/epilogue.cuh"

namespace gbd {
namespace gpu {

constexpr int kTile = 64, kDepth = 16, kOwn = 4;
static_assert(kTile * kTile == kBlock * kOwn * kOwn);

// slab[k][i]. The padding spreads a transposed write over the banks, and keeps rows aligned.
using Slab = float[kDepth][kTile + 4];

// A factor, indexed by (i, k) where k is summed over: k runs along its rows, or down them.
template <bool SumsAlongRows>
struct Factor {
  Rows rows;

  GBD_SHARED int64_t extent() const { return SumsAlongRows ? rows.count : rows.matrix.cols; }
  GBD_SHARED int64_t depth() const { return SumsAlongRows ? rows.matrix.cols : rows.count; }

  // Neighbouring threads read neighbouring addresses. What lies outside the factor is zero.
  __device__ void load(int64_t first, int64_t k_begin, int64_t k_end, Slab& slab) const {
#pragma unroll
    for (int round = 0; round < kTile * kDepth / kBlock; ++round) {
      const int at = round * kBlock + threadIdx.x;
      const int i = SumsAlongRows ? at / kDepth : at % kTile, k = SumsAlongRows ? at % kDepth : at / kTile;
      const bool inside = first + i < extent() && k_begin + k < k_end;
      slab[k][i] = !inside         ? 0
                   : SumsAlongRows ? rows.row(first + i)[k_begin + k]
                                   : rows.row(k_begin + k)[first + i];
    }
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

  float sums[kOwn][kOwn] = {};
  for (int64_t k_begin = slice * slice_depth; k_begin < k_end; k_begin += kDepth) {
    left.load(top, k_begin, k_end, a);
    right.load(side, k_begin, k_end, b);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k) {
      for (int i = 0; i < kOwn; ++i) {
        for (int j = 0; j < kOwn; ++j) sums[i][j] += a[k][own_top + i] * b[k][own_side + j];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int at = 0; at < kOwn * kOwn; ++at) {
    const int64_t row = top + own_top + at / kOwn, column = side + own_side + at % kOwn;
    if (row < left.extent() && column < right.extent()) {
      finish(slice * left.extent() + row, column, sums[at / kOwn][at % kOwn]);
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
  constexpr int64_t kEnoughBlocks = 512, kShortestSlice = 64;
  const int64_t size = out.rows * out.cols, most = kEnoughBlocks * kTile * kTile / (size + kTile * kTile);
  const int64_t slices = std::max<int64_t>(std::min(h.count / kShortestSlice, most), 1);
  float* parts = slices == 1 ? out.data : context.scratch<float>(slices * size);
  multiply(context, Factor<false>{h}, Factor<false>{all_rows(gradient)}, slices,
           {{}, {parts, slices * out.rows, out.cols}});
  if (slices > 1) column_sums(context, {parts, slices, size}, {out.data, size});
}

}  // namespace gbd
