// The register tiles that the products share.
#pragma once

#include <algorithm>
#include <type_traits>

#include "core/layers.hpp"
#include "cpu/simd.hpp"

#define GBD_UNROLL _Pragma("GCC unroll 16")

namespace gbd::cpu {

// Up to Vectors * kLanes adjacent columns. Only the last vector may be partly filled.
template <int Vectors>
struct Strip {
  static constexpr int kVectors = Vectors;
  int64_t start;
  int last_lanes;

  GBD_INLINE Floats load(const float* row, int v) const {
    return v + 1 < Vectors ? cpu::load(row + start + v * kLanes)
                           : cpu::load(row + start + v * kLanes, last_lanes);
  }
  GBD_INLINE void store(float* row, int v, Floats value) const {
    v + 1 < Vectors ? cpu::store(row + start + v * kLanes, value)
                    : cpu::store(row + start + v * kLanes, value, last_lanes);
  }
};

// Covers the columns [begin, end) with strips of at most Widest vectors.
template <int Widest, class Visit>
GBD_INLINE void for_strips(int64_t begin, int64_t end, const Visit& visit) {
  for (; end - begin > (Widest - 1) * kLanes; begin += Widest * kLanes) {
    visit(Strip<Widest>{begin,
                        static_cast<int>(std::min<int64_t>(end - begin - (Widest - 1) * kLanes, kLanes))});
  }
  if constexpr (Widest > 1) for_strips<(Widest > 4 ? 4 : Widest - 1)>(begin, end, visit);
}

// One strip of out = or += sum over e in [begin, end) of weight(e, v) * row(e), where v counts the vectors.
template <int Vectors, class Weight, class Row>
GBD_INLINE void weighted_sum(Strip<Vectors> strip, int64_t begin, int64_t end, const Weight& weight,
                             const Row& row, float* out, bool accumulate = false) {
  const auto add = [&](Floats* sums, int64_t e) __attribute__((always_inline)) {
    const float* source = row(e);
    GBD_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] += weight(e, v) * strip.load(source, v);
  };
  Floats sums[Vectors];
  GBD_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] = accumulate ? strip.load(out, v) : Floats{};
  if (Vectors <= 4 && end - begin >= 16) {  // a narrow sum would wait on its own latency
    Floats odd[Vectors] = {};
    for (; begin + 1 < end; begin += 2) add(sums, begin), add(odd, begin + 1);
    GBD_UNROLL for (int v = 0; v < Vectors; ++v) sums[v] += odd[v];
  }
  for (; begin < end; ++begin) add(sums, begin);
  GBD_UNROLL for (int v = 0; v < Vectors; ++v) strip.store(out, v, sums[v]);
}

GBD_INLINE int lanes_left(int64_t count) { return static_cast<int>(std::min<int64_t>(count, kLanes)); }

GBD_INLINE float dot(const float* a, const float* b, int64_t count) {
  Floats sum = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sum += load(a + i) * load(b + i);
  if (i < count) sum += load(a + i, lanes_left(count - i)) * load(b + i, lanes_left(count - i));
  return sum_lanes(sum);
}

GBD_INLINE void prefetch(const float* row, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(row + i);
  __builtin_prefetch(row + count - 1);
}

GBD_INLINE Floats dropout_factors(const DropoutMask& mask, int64_t position) {
  return mask.factor<Floats>((Words)lane_numbers() + static_cast<uint32_t>(position));
}

// The number of items that are worth a thread, if each moves `floats` numbers.
inline int64_t grain_for(int64_t floats) { return 1 + (1 << 20) / std::max<int64_t>(floats, 1); }

// Applies the epilogue to rows that a product has just written, while they are still in cache.
void finish_rows(const Epilogue& epilogue, Matrix<float> out, int64_t begin, int64_t end);

}  // namespace gbd::cpu
