// A sparse matrix times a dense one. Each output row is a weighted sum of input rows, held in registers.
// The backward pass is the same product with the transposed matrix, so nothing is ever scattered.
#include "cpu/parallel.hpp"
#include "cpu/tiles.hpp"

namespace gbd {
namespace {

using namespace cpu;

constexpr int64_t kCachedFloats = 1 << 17;  // half of a core's own cache
constexpr int64_t kLookAhead = 32;

// Adds part `pass` of `passes` of each row's entries.
template <bool Prefetch, int Vectors>
void sum_rows(const Strip<Vectors> strip, const SparseMatrix a, const Matrix<const float> h,
              const Matrix<float> out, int64_t begin, int64_t end, int64_t pass, int64_t passes) {
  const auto weight = [&](int64_t e, int) { return a.weights[e]; };
  const auto row = [&](int64_t e) __attribute__((always_inline)) {
    if constexpr (Prefetch) {
      const float* ahead = h.row(a.indices[std::min(e + kLookAhead, a.entries - 1)]) + strip.start;
      prefetch(ahead, (Vectors - 1) * kLanes + strip.last_lanes);
    }
    return h.row(a.indices[e]);
  };
  for (int64_t r = begin; r < end; ++r) {
    int64_t first = a.offsets[r], last = a.offsets[r + 1];
    if (passes > 1) {
      const int64_t count = last - first;
      last = first + count * (pass + 1) / passes, first += count * pass / passes;
      const int64_t next = a.offsets[std::min(r + 1, a.rows - 1)],
                    length = a.offsets[std::min(r + 2, a.rows)] - next;
      __builtin_prefetch(a.indices + next + length * pass / passes);
      __builtin_prefetch(a.weights + next + length * pass / passes);
    }
    weighted_sum(strip, first, last, weight, row, out.row(r), pass > 0);
  }
}

int64_t row_grain(Csr a, int64_t width) {
  return grain_for((2 + a.entries / std::max<int64_t>(a.rows, 1)) * width);
}

}  // namespace

void sparse_product(Context&, SparseMatrix a, Matrix<const float> h, const Epilogue& epilogue,
                    Matrix<float> out) {
  const bool large = h.rows * h.cols > 2 * kCachedFloats;
  // Few long rows, as of transposed features, each sweep through h. They advance together, a part at a
  // time, so that what one has fetched is still in cache for the rest.
  const int64_t sweeps = std::min(h.rows * std::min<int64_t>(h.cols, 8 * kLanes) / kCachedFloats,
                                  a.entries / std::max<int64_t>(32 * a.rows, 1));
  const int64_t passes = a.entries > 4 * h.rows ? std::max<int64_t>(sweeps, 1) : 1;
  const int64_t block = passes > 1 ? a.rows : 64;
  const int64_t grain = std::max(row_grain(a, h.cols), passes > 1 ? a.rows / thread_count() : 0);
  parallel_for(a.rows, grain, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += block) {
      const int64_t stop = std::min(begin + block, end);
      for_strips<8>(0, h.cols, [&](auto strip) {
        if (large && passes == 1) return sum_rows<true>(strip, a, h, out, begin, stop, 0, 1);
        for (int64_t pass = 0; pass < passes; ++pass)
          sum_rows<false>(strip, a, h, out, begin, stop, pass, passes);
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
