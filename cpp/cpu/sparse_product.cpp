// A sparse matrix times a dense one. Each output row is a weighted sum of input rows, held in registers.
// The backward pass is the same product with the transposed matrix, so nothing is ever scattered.
#include "cpu/parallel.hpp"
#include "cpu/tiles.hpp"

namespace gbd {
namespace {

using namespace cpu;

constexpr int64_t kCachedFloats = 1 << 18;  // a larger input is fetched ahead
constexpr int64_t kLookAhead = 12;

template <bool Prefetch, int Vectors>
void sum_rows(const Strip<Vectors> strip, const SparseMatrix a, const Matrix<const float> h,
              const Matrix<float> out, int64_t begin, int64_t end) {
  const auto weight = [&](int64_t e) { return a.weights[e]; };
  const auto row = [&](int64_t e) __attribute__((always_inline)) {
    if constexpr (Prefetch) {
      prefetch(h.row(a.indices[std::min(e + kLookAhead, a.entries - 1)]) + strip.start, Vectors * kLanes);
    }
    return h.row(a.indices[e]);
  };
  for (int64_t r = begin; r < end; ++r)
    weighted_sum(strip, a.offsets[r], a.offsets[r + 1], weight, row, out.row(r));
}

int64_t row_grain(Csr a, int64_t width) {
  return grain_for((2 + a.entries / std::max<int64_t>(a.rows, 1)) * width);
}

}  // namespace

void sparse_product(Context&, SparseMatrix a, Matrix<const float> h, const Epilogue& epilogue,
                    Matrix<float> out) {
  constexpr int64_t kBlock = 64;
  const bool large = h.rows * h.cols > kCachedFloats;
  parallel_for(a.rows, row_grain(a, h.cols), [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kBlock) {
      const int64_t stop = std::min(begin + kBlock, end);
      for_strips<8>(0, h.cols, [&](auto strip) {
        large ? sum_rows<true>(strip, a, h, out, begin, stop)
              : sum_rows<false>(strip, a, h, out, begin, stop);
      });
      finish_rows(epilogue, out, begin, stop);
    }
  });
}

void entry_gradient(Context&, Csr a, Matrix<const float> gradient, Matrix<const float> h, Span<float> out) {
  parallel_for(a.rows, row_grain(a, h.cols), [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      for (int64_t e = a.offsets[r]; e < a.offsets[r + 1]; ++e) {
        out[e] = dot(gradient.row(r), h.row(a.indices[e]), h.cols);
      }
    }
  });
}

}  // namespace gbd
