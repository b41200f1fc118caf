// The sparse products, and the other operators that are sums over rows. Nothing is scattered or atomic.
#include "cuda/epilogue.cuh"
#include "cuda/segments.cuh"
#include "cuda/team.cuh"

#include "core/graphs.hpp"

namespace gbd {
namespace gpu {

// One term of a sum over rows: a row of a dense matrix, and its factor.
struct ScaledRow {
  int64_t row;
  float scale;
};

// Finishes, for each row of the pattern, the sum of the rows of h that pick(entry) gives.
template <class Pattern, class Pick>
void sum_rows(Context& context, const Pattern& pattern, Matrix<const float> h, Pick pick, Finish finish) {
  if (finish.takes_packets() && starts_packet(h.data)) {
    const auto term = [=] __device__(int64_t, int64_t entry, int packet) {
      const ScaledRow picked = pick(entry);
      Packet<float> part = reinterpret_cast<const Packet<float>*>(h.row(picked.row))[packet];
      for (float& value : part.values) value *= picked.scale;
      return part;
    };
    reduce_rows<PacketSum>(context, pattern, h.cols / Packet<float>::kSize, term, finish);
  } else {
    const auto term = [=] __device__(int64_t, int64_t entry, int column) {
      const ScaledRow picked = pick(entry);
      return picked.scale * h.row(picked.row)[column];
    };
    reduce_rows<Sum>(context, pattern, h.cols, term, finish);
  }
}

}  // namespace gpu

using namespace gpu;

void sparse_product(Context& context, SparseMatrix a, Matrix<const float> h, const Epilogue& epilogue,
                    Matrix<float> out) {
  const auto pick = [=] __device__(int64_t e) { return ScaledRow{a.indices[e], a.weights[e]}; };
  sum_rows(context, a, h, pick, {epilogue, out});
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
  constexpr int64_t kChunk = 2048;
  const EvenRows pattern(kChunk, gradient.rows);
  const int64_t chunks = pattern.rows;
  const Matrix<float> sums{chunks == 1 ? out.data : context.scratch<float>(chunks * out.size), chunks,
                           out.size};
  sum_rows(context, pattern, gradient, [] __device__(int64_t row) { return ScaledRow{row, 1}; }, {{}, sums});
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
