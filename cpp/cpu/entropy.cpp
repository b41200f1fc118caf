// Softmax entropy on the CPU. Each lane takes a row, so that few classes fill a vector as well as many.
#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "core/statistics.hpp"
#include "cpu/parallel.hpp"
#include "cpu/simd.hpp"

namespace gbd {
namespace {

using cpu::Floats;
using cpu::Ints;
using cpu::kLanes;

// Beyond this, sums in float would lose digits, and a tile would leave the cache.
constexpr int64_t kMostClassesInFloat = 4096;

// log(1 + r) for r >= 0. With 1 + r = 2^n (1 + f) and s = f / (2 + f), it is n log 2 + 2 atanh(s).
GBD_INLINE Floats log1p_nonnegative(Floats r) {
  constexpr int32_t kSqrtHalfBits = 0x3F3504F3, kMantissaBits = 23;
  const Ints bits = (Ints)(1 + r), n = (bits - kSqrtHalfBits) >> kMantissaBits;
  const Floats f = n == 0 ? r : (Floats)(bits - (n << kMantissaBits)) - 1;
  const Floats s = f / (2 + f), q = s * s;
  const Floats series = (((q * (2.f / 9) + 2.f / 7) * q + 2.f / 5) * q + 2.f / 3) * q + 2;
  return __builtin_convertvector(n, Floats) * 0.693147181f + s * series;
}

// Transposes kLanes vectors: interleaving the two halves log2(kLanes) times does it.
GBD_INLINE void transpose(Floats (&square)[kLanes]) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int done = 1; done < kLanes; done *= 2) {
      const Floats before[] = {square[I]...};
#pragma GCC unroll 8
      for (int i = 0; i < kLanes / 2; ++i) {
        const Floats a = before[i], b = before[i + kLanes / 2];
        square[2 * i] = __builtin_shufflevector(a, b, I / 2 + I % 2 * kLanes...);
        square[2 * i + 1] = __builtin_shufflevector(a, b, (kLanes + I) / 2 + I % 2 * kLanes...);
      }
    }
  }(std::make_integer_sequence<int, kLanes>{});
}

// Puts class c of the rows from `first` in tile[c]. Lanes past `rows` repeat the last row.
GBD_INLINE void load_tile(Matrix<const float> logits, int64_t first, int rows, Floats* tile) {
  for (int64_t column = 0; column < logits.cols; column += kLanes) {
    const int count = static_cast<int>(std::min<int64_t>(kLanes, logits.cols - column));
    Floats square[kLanes];
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) {
      square[lane] = cpu::load(logits.row(first + std::min(lane, rows - 1)) + column, count);
    }
    transpose(square);
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) tile[column + lane] = square[lane];
  }
}

void entropy_by_lanes(Matrix<const float> logits, int64_t begin, int64_t end, float* result) {
  std::vector<Floats> tile(logits.cols + kLanes);
  for (int64_t first = begin; first < end; first += kLanes) {
    const int rows = static_cast<int>(std::min<int64_t>(kLanes, end - first));
    load_tile(logits, first, rows, tile.data());
    Floats largest = tile[0];
    for (int64_t c = 1; c < logits.cols; ++c) largest = cpu::max(largest, tile[c]);
    SoftmaxSums<Floats> sums;
    const float* next_tile = logits.row(first + rows);
    for (int64_t c = 0; c < logits.cols; ++c) {
      __builtin_prefetch(next_tile + c * kLanes);
      sums.add(tile[c] - largest, cpu::exp_nonpositive(tile[c] - largest));
    }
    cpu::store(result + first, sums.entropy(log1p_nonnegative(sums.r())), rows);
  }
}

template <class T>
double entropy_in_double(const T* row, int64_t classes) {
  const double largest = *std::max_element(row, row + classes);
  SoftmaxSums<double> sums;
  for (int64_t c = 0; c < classes; ++c) sums.add(row[c] - largest, std::exp(row[c] - largest));
  return sums.entropy(std::log1p(sums.r()));
}

}  // namespace

template <class T>
void entropy(Context&, Matrix<const T> logits, T* result) {
  constexpr int64_t kValuesPerPiece = 1 << 16;
  cpu::parallel_for(logits.rows, kValuesPerPiece / (logits.cols + 4), [&](int64_t begin, int64_t end) {
    if constexpr (std::is_same_v<T, float>) {
      if (logits.cols <= kMostClassesInFloat) return entropy_by_lanes(logits, begin, end, result);
    }
    for (int64_t i = begin; i < end; ++i)
      result[i] = static_cast<T>(entropy_in_double(logits.row(i), logits.cols));
  });
}

template void entropy(Context&, Matrix<const float>, float*);
template void entropy(Context&, Matrix<const double>, double*);

}  // namespace gbd
