// Dense products for tall, narrow matrices, where a general BLAS spends its time packing.
//
// One register tile, a few rows by a strip of columns, serves both h w and h^T gradient. The sum over
// rows in the second is cut into slices that depend on the shape alone, so threads never change a result.
// In a trained ReLU network most columns of h are zero throughout a block of rows. Both products leave those
// out, which changes no sum.
#include <bit>

#include "cpu/parallel.hpp"
#include "cpu/tiles.hpp"

namespace gbd {
namespace {

using namespace cpu;

constexpr int kStripVectors = kLanes == 16 ? 4 : 2;  // as many as the registers hold, with six rows
constexpr int64_t kStripColumns = kStripVectors * kLanes;
constexpr int64_t kThreadWork = 1 << 23;  // multiplications that are worth a thread

// The columns in which some of a block's rows are not zero. Wide rows are features, which are not looked at.
class LiveColumns {
 public:
  LiveColumns(const Rows h, int64_t begin, int64_t end) : width_(h.matrix.cols) {
    if (width_ > kWidest) count_ = width_;
    for (int64_t start = count_; start < width_; start += kLanes) {
      const int lanes = lanes_left(width_ - start);
      Words bits = {};
      for (int64_t r = begin; r < end; ++r) bits |= (Words)load(h.row(r) + start, lanes);
      for (uint32_t live = nonzero_lanes((Floats)bits); live; live &= live - 1)
        columns_[count_++] = start + std::countr_zero(live);
    }
  }

  // Calls visit(count, column), where column(at) gives each of the columns to read.
  template <class Visit>
  GBD_INLINE void visit(const Visit& visit) const {
    if (all()) return visit(width_, [](int64_t at) { return at; });
    visit(count_, [this](int64_t at) { return int64_t{columns_[at]}; });
  }

  bool all() const { return 8 * count_ >= 7 * width_; }  // looking them up costs about as much as an eighth

 private:
  static constexpr int64_t kWidest = 256;
  int64_t width_, count_ = 0;
  uint8_t columns_[kWidest];
};

// out(i) = or += sum over p < depth of left(i, p) * right(p), for i < Height.
template <int Height, int Vectors, class Left, class Right, class Out>
GBD_INLINE void tile(Strip<Vectors> strip, int64_t depth, const Left& left, const Right& right,
                     bool accumulate, const Out& out) {
  Floats sums[Height][Vectors] = {};
  for (int64_t p = 0; p < depth; ++p) {
    Floats columns[Vectors];
    GBD_UNROLL for (int v = 0; v < Vectors; ++v) columns[v] = right(p, v);
    GBD_UNROLL for (int i = 0; i < Height; ++i) {
      const float factor = left(i, p);
      GBD_UNROLL for (int v = 0; v < Vectors; ++v) sums[i][v] += factor * columns[v];
    }
  }
  GBD_UNROLL for (int i = 0; i < Height; ++i) {
    float* row = out(i);
    GBD_UNROLL for (int v = 0; v < Vectors; ++v) {
      strip.store(row, v, accumulate ? sums[i][v] + strip.load(row, v) : sums[i][v]);
    }
  }
}

template <int Vectors, class Visit>
GBD_INLINE void for_tiles(int64_t begin, int64_t end, const Visit& visit) {
  constexpr int kTallest = Vectors < kStripVectors ? 8 : 6;
  for (; begin + kTallest <= end; begin += kTallest) visit(std::integral_constant<int, kTallest>{}, begin);
  for (; begin + 2 <= end; begin += 2) visit(std::integral_constant<int, 2>{}, begin);
  if (begin < end) visit(std::integral_constant<int, 1>{}, begin);
}

// Lays w out strip by strip, each as depth rows of whole vectors.
const float* pack(Context& context, Matrix<const float> w, bool transposed, int64_t depth, int64_t width) {
  if (!transposed && width <= kStripColumns && width % kLanes == 0) return w.data;
  float* packed = context.scratch<float>(depth * ceil_div(width, kLanes) * kLanes);
  parallel_for(ceil_div(width, kStripColumns), grain_for(8 * depth * kStripColumns),
               [&](int64_t s, int64_t end) {
                 for (; s < end; ++s) {
                   const int64_t start = s * kStripColumns, count = std::min(kStripColumns, width - start);
                   const int64_t padded = ceil_div(count, kLanes) * kLanes;
                   float* to = packed + start * depth;
                   for (int64_t p = 0; p < depth; ++p, to += padded) {
                     if (transposed) {
                       for (int64_t j = 0; j < count; ++j) to[j] = w.row(start + j)[p];
                     } else {
                       std::copy_n(w.row(p) + start, count, to);
                     }
                     std::fill(to + count, to + padded, 0.f);
                   }
                 }
               });
  return packed;
}

template <int Vectors, class Column>
void multiply_rows(const Strip<Vectors> strip, const Rows h, const float* packed, const Matrix<float> out,
                   int64_t begin, int64_t end, int64_t columns, const Column column) {
  const float* panel = packed + strip.start * h.matrix.cols;
  for_tiles<Vectors>(begin, end, [&](auto height, int64_t first) __attribute__((always_inline)) {
    constexpr int kHeight = decltype(height)::value;
    const float* rows[kHeight];
    GBD_UNROLL for (int i = 0; i < kHeight; ++i) rows[i] = h.row(first + i);
    const float* next[8];  // the rows of the next tile are fetched while this one is busy
    GBD_UNROLL for (int i = 0; i < 8; ++i) next[i] = h.row(std::min(first + kHeight + i, h.count - 1));
    const auto left = [&](int i, int64_t p) __attribute__((always_inline)) {
      if (i == 0) __builtin_prefetch(next[p & 7] + p);
      return rows[i][column(p)];
    };
    const auto right = [&](int64_t p, int v) { return load(panel + (column(p) * Vectors + v) * kLanes); };
    tile<kHeight>(strip, columns, left, right, false, [&](int i) { return out.row(first + i); });
  });
}

constexpr int64_t kDepthBlock = 128;

template <int Vectors, class Column>
void correlate_rows(const Strip<Vectors> strip, const Rows h, const Matrix<const float> gradient,
                    const Matrix<float> out, int64_t begin, int64_t end, bool accumulate, int64_t columns,
                    const Column column) {
  const float* rows[kDepthBlock];
  for (int64_t r = begin; r < end; ++r) rows[r - begin] = h.row(r);
  const float* first_gradient = gradient.row(begin);
  for_tiles<Vectors>(0, columns, [&](auto height, int64_t first) __attribute__((always_inline)) {
    constexpr int kHeight = decltype(height)::value;
    int64_t at[kHeight];
    GBD_UNROLL for (int i = 0; i < kHeight; ++i) at[i] = column(first + i);
    const auto left = [&](int i, int64_t p) __attribute__((always_inline)) {
      if (i == 0) __builtin_prefetch(rows[p] + at[0] + 32);  // too many streams for the hardware to follow
      return rows[p][at[i]];
    };
    const auto right = [&](int64_t p, int v) { return strip.load(first_gradient + p * gradient.cols, v); };
    tile<kHeight>(strip, end - begin, left, right, accumulate, [&](int i) { return out.row(at[i]); });
  });
}

// Calls add(begin, end, column, column_end, partial) to fill each slice's partial sum, then adds them up.
template <class Add>
void sum_over_rows(Context& context, int64_t rows, int64_t slice_work, Matrix<float> out, const Add& add) {
  const int64_t size = out.rows * out.cols;
  if (rows == 0 || size == 0) return void(std::fill_n(out.data, size, 0.f));
  const int64_t slices =
      std::max<int64_t>(1, std::min({rows * size / slice_work, (1 << 21) / size, rows, int64_t{16}}));
  float* partials = slices > 1 ? context.scratch<float>((slices - 1) * size) : nullptr;
  // A result too large to copy for each slice is shared out by columns.
  const int64_t group = size > (1 << 20) ? 4 * kStripColumns : out.cols, groups = ceil_div(out.cols, group);
  parallel_for(slices * groups, 1, [&](int64_t job, int64_t end) {
    for (; job < end; ++job) {
      const int64_t slice = job / groups, column = job % groups * group;
      add(rows * slice / slices, rows * (slice + 1) / slices, column, std::min(column + group, out.cols),
          Matrix<float>{slice ? partials + (slice - 1) * size : out.data, out.rows, out.cols});
    }
  });
  for (int64_t slice = 0; slice + 1 < slices; ++slice) {
    for (int64_t i = 0; i < size; ++i) out.data[i] += partials[slice * size + i];
  }
}

}  // namespace

void dense_product(Context& context, Rows h, Matrix<const float> w, bool transposed, const Epilogue& epilogue,
                   Matrix<float> out) {
  const int64_t depth = h.matrix.cols, size = std::max<int64_t>(depth * out.cols, 1);
  const float* packed = pack(context, w, transposed, depth, out.cols);
  // Weights that outgrow the cache are read again for each block of rows, so those blocks are taller.
  const int64_t block = size > (1 << 17) ? 264 : 48;
  parallel_for(out.rows, std::max(block / 2, kThreadWork / size), [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += block) {
      const int64_t stop = std::min(begin + block, end);
      LiveColumns(h, begin, stop).visit([&](int64_t count, auto column) {
        for_strips<kStripVectors>(0, out.cols, [&](auto strip) {
          multiply_rows(strip, h, packed, out, begin, stop, count, column);
        });
      });
      finish_rows(epilogue, out, begin, stop);
    }
  });
}

void weight_gradient(Context& context, Rows h, Matrix<const float> gradient, Matrix<float> out) {
  const auto add = [&](int64_t begin, int64_t end, int64_t first, int64_t last, Matrix<float> partial) {
    for (int64_t r = begin; r < end; r += kDepthBlock) {
      const int64_t stop = std::min(r + kDepthBlock, end);
      const LiveColumns live(h, r, stop);
      if (r == begin && !live.all())
        for (int64_t i = 0; i < out.rows; ++i) std::fill(partial.row(i) + first, partial.row(i) + last, 0.f);
      live.visit([&](int64_t count, auto column) {
        for_strips<kStripVectors>(first, last, [&](auto strip) {
          correlate_rows(strip, h, gradient, partial, r, stop, r > begin, count, column);
        });
      });
    }
  };
  sum_over_rows(context, h.count, kThreadWork, out, add);
}

void column_sums(Context& context, Matrix<const float> gradient, Span<float> out) {
  sum_over_rows(context, gradient.rows, grain_for(1), {out.data, 1, out.size},
                [&](int64_t begin, int64_t end, int64_t column, int64_t column_end, Matrix<float> partial) {
                  for_strips<8>(column, column_end, [&](auto strip) {
                    weighted_sum(
                        strip, begin, end, [](int64_t, int) { return 1.f; },
                        [&](int64_t r) { return gradient.row(r); }, partial.data);
                  });
                });
}

}  // namespace gbd
