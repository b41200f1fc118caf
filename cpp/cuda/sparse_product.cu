// The sparse products, and the other operators that are sums over rows. Nothing is scattered or atomic.
#include "cuda/epilogue.cuh"
#include "cuda/segments.cuh"
#include "cuda/team.cuh"

#include "core/graphs.hpp"

namespace gbd {

using namespace gpu;

void sparse_product(Context& context, SparseMatrix a, Matrix<const float> h, const Epilogue& epilogue,
                    Matrix<float> out) {
  const auto term = [=] __device__(int64_t, int64_t e, int column) {
    return a.weights[e] * h.row(a.indices[e])[column];
  };
  reduce_rows<Sum>(context, a.offsets, a.rows, h.cols, term, Finish{epilogue, out});
}

void entry_gradient(Context& context, Csr a, Matrix<const float> gradient, Matrix<const float> h,
                    Span<float> out) {
  for_each_team(context, a.entries, h.cols / Packet<float>::kSize, [=] __device__(Team team, int64_t e) {
    const float sum = team.dot(gradient.row(row_of_entry(a, e)), h.row(a.indices[e]), h.cols);
    if (team.leads()) out[e] = sum;
  });
}

// Sums chunks of rows, then the chunks' sums, until one row is left.
void column_sums(Context& context, Matrix<const float> gradient, Span<float> out) {
  constexpr int64_t kChunk = 256;
  const int64_t chunks = std::max<int64_t>(ceil_div(gradient.rows, kChunk), 1);
  const Matrix<float> sums{chunks == 1 ? out.data : context.scratch<float>(chunks * out.size), chunks,
                           out.size};
  const auto term = [=] __device__(int64_t, int64_t row, int column) { return gradient.row(row)[column]; };
  reduce_rows<Sum>(context, EvenOffsets{kChunk, gradient.rows}, chunks, out.size, term, Finish{{}, sums});
  if (chunks > 1) column_sums(context, {sums.data, chunks, out.size}, out);
}

void activate(Context& context, Rows h, const Epilogue& epilogue, Matrix<float> out) {
  const Finish finish{epilogue, out};
  for_each(context, out.rows * out.cols, [=] __device__(int64_t at) {
    const int64_t row = at / out.cols, column = at - row * out.cols;
    finish(row, column, h.row(row)[column]);
  });
}

}  // namespace gbd
