// Row and edge statistics on the CPU. Each reads its input once, and is bound by memory.
#include <algorithm>
#include <atomic>

#include "core/statistics.hpp"
#include "cpu/parallel.hpp"
#include "cpu/simd.hpp"

namespace gbd {
namespace {

using Doubles = double __attribute__((vector_size(4 * cpu::kLanes)));
constexpr int kStep = sizeof(Doubles) / sizeof(double);
constexpr int64_t kValuesPerPiece = 1 << 16, kCacheLine = 64;

GBD_INLINE Doubles widen(const double* from) {
  Doubles v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

GBD_INLINE Doubles widen(const float* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
  return Doubles{from[0], from[1]};
#endif
}

GBD_INLINE double total(Doubles v) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    if constexpr (kStep > 4) v += __builtin_shufflevector(v, v, (I ^ 4) % kStep...);
    if constexpr (kStep > 2) v += __builtin_shufflevector(v, v, (I ^ 2) % kStep...);
    return v[0] + v[1];
  }(std::make_integer_sequence<int, kStep>{});
}

template <class T>
GBD_INLINE Moments<double> moments_about(double origin, const T* values, int64_t count) {
  constexpr int kAheadBytes = 4096;
  Moments<Doubles> even, odd;
  int64_t i = 0;
  for (; i + 2 * kStep <= count; i += 2 * kStep) {
    __builtin_prefetch(reinterpret_cast<const char*>(values + i) + kAheadBytes);
    even.add(widen(values + i) - origin);
    odd.add(widen(values + i + kStep) - origin);
  }
  Moments<double> moments{total(even.sum + odd.sum), total(even.squares + odd.squares)};
  for (; i < count; ++i) moments.add(values[i] - origin);
  return moments;
}

template <class Metric, class T>
GBD_INLINE double sum_dense_terms(const T* a, const T* b, int64_t count) {
  Doubles even{}, odd{};
  int64_t i = 0;
  for (; i + 2 * kStep <= count; i += 2 * kStep) {
    even += Metric::term(widen(a + i), widen(b + i));
    odd += Metric::term(widen(a + i + kStep), widen(b + i + kStep));
  }
  double sum = total(even + odd);
  for (; i < count; ++i) sum += Metric::term(static_cast<double>(a[i]), static_cast<double>(b[i]));
  return sum;
}

template <class T>
int64_t rows_per_piece(const FeatureRows<T>& rows) {
  constexpr int64_t kRowOverhead = 16;
  const int64_t typical = rows.offsets ? rows.offsets[rows.count] / (rows.count + 1) : rows.width;
  return kValuesPerPiece / (typical + kRowOverhead);
}

// The processor follows a long row by itself.
template <class T>
GBD_INLINE void prefetch_row(const FeatureRows<T>& rows, int64_t row) {
  if (!is_row(row, rows.count)) return;
  const auto* start = reinterpret_cast<const char*>(rows.row(row));
  const int64_t bytes = std::min<int64_t>(rows.stored(row) * sizeof(T), 8 * kCacheLine);
  for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(start + at, 0, 2);
}

template <bool Sparse, class Metric, class T>
bool measure_edges(const FeatureRows<T>& all_rows, Matrix<const int64_t> edge_index, Metric metric,
                   T* result) {
  std::atomic<bool> valid = true;
  cpu::parallel_for(edge_index.cols, rows_per_piece(all_rows) / 2, [&](int64_t begin, int64_t end) {
    FeatureRows<T> rows = all_rows;
    if constexpr (!Sparse) rows.offsets = nullptr;  // lets the compiler drop the test for it
    const int64_t *from = edge_index.row(0), *to = edge_index.row(1);
    for (int64_t edge = begin; edge < end; ++edge) {
      constexpr int kAhead = 16;
      if (edge + kAhead < end) {
        prefetch_row(rows, from[edge + kAhead]);
        prefetch_row(rows, to[edge + kAhead]);
      }
      const int64_t u = from[edge], v = to[edge];
      if (!is_row(u, rows.count) || !is_row(v, rows.count)) return valid.store(false);
      const double sum = Sparse ? sum_sparse_terms<Metric>(rows, u, v)
                                : sum_dense_terms<Metric>(rows.row(u), rows.row(v), rows.width);
      result[edge] = static_cast<T>(metric.finish(sum, u, v));
    }
  });
  return valid;
}

}  // namespace

template <class T>
void row_std(Context&, const FeatureRows<T>& all_rows, T* result) {
  cpu::parallel_for(all_rows.count, rows_per_piece(all_rows), [&](int64_t begin, int64_t end) {
    const FeatureRows<T> rows = all_rows;
    for (int64_t i = begin; i < end; ++i) {
      const auto moments = moments_about(rows.origin(i), rows.row(i), rows.stored(i));
      result[i] = static_cast<T>(standard_deviation(moments, rows.width));
    }
  });
}

template <class T>
bool edge_metric(Context& context, const FeatureRows<T>& rows, Matrix<const int64_t> edge_index,
                 EdgeMetric metric, T* result) {
  const auto measure = [&](auto chosen) {
    return rows.offsets ? measure_edges<true>(rows, edge_index, chosen, result)
                        : measure_edges<false>(rows, edge_index, chosen, result);
  };
  if (metric == EdgeMetric::kDistance) return measure(Distance{});
  auto* norms = context.scratch<double>(rows.count);
  cpu::parallel_for(rows.count, rows_per_piece(rows), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      norms[i] = std::sqrt(moments_about(0, rows.row(i), rows.stored(i)).squares);
  });
  return measure(Cosine{norms});
}

template void row_std(Context&, const FeatureRows<float>&, float*);
template void row_std(Context&, const FeatureRows<double>&, double*);
template bool edge_metric(Context&, const FeatureRows<float>&, Matrix<const int64_t>, EdgeMetric, float*);
template bool edge_metric(Context&, const FeatureRows<double>&, Matrix<const int64_t>, EdgeMetric, double*);

}  // namespace gbd
