// Scores for nodes and edges, of float or double input.
//
// Sums over features are kept in double. Rows that differ only in the order of their values then round to
// the same float, as do a dense row and its sparse copy, so a cut-off treats them alike. The accumulators
// take a number or a vector of numbers.
#pragma once

#include <cmath>

#include "core/views.hpp"

namespace gbd {

// Dense rows, or with `offsets` sparse ones, whose columns ascend.
template <class T>
struct FeatureRows {
  const T* values;
  const int64_t* offsets;
  const int64_t* columns;
  int64_t count;
  int64_t width;

  GBD_SHARED const T* row(int64_t i) const { return values + (offsets ? offsets[i] : i * width); }
  GBD_SHARED int64_t stored(int64_t i) const { return offsets ? offsets[i + 1] - offsets[i] : width; }

  // One of the row's values, from which deviations are measured so that a large mean cancels nothing.
  // For a row with zeros left out it is zero, so that they add nothing.
  GBD_SHARED double origin(int64_t i) const { return stored(i) == width ? row(i)[0] : 0; }
};

enum class EdgeMetric { kDistance, kCosine };

template <class T>
void row_std(Context& context, const FeatureRows<T>& rows, T* result);

// False if an id in edge_index is no row.
template <class T>
bool edge_metric(Context& context, const FeatureRows<T>& rows, Matrix<const int64_t> edge_index,
                 EdgeMetric metric, T* result);

template <class T>
void entropy(Context& context, Matrix<const T> logits, T* result);

// The score that sorting would put at `rank`, or NaN if any score is NaN.
template <class T>
void select_score(Context& context, Span<const T> scores, int64_t rank, T* result);

template <class V>
struct Moments {
  V sum{};
  V squares{};

  GBD_SHARED void add(V deviation) {
    sum += deviation;
    squares += deviation * deviation;
  }
};

GBD_SHARED double standard_deviation(Moments<double> moments, int64_t width) {
  const double share = 1.0 / width, mean = moments.sum * share;
  const double variance = moments.squares * share - mean * mean;
  return variance < 0 ? 0 : std::sqrt(variance);
}

// An edge metric sums term(a, b) over the features of both ends, and then applies finish().
struct Distance {
  template <class V>
  GBD_SHARED static V term(V a, V b) {
    return (a - b) * (a - b);
  }
  GBD_SHARED double finish(double sum, int64_t, int64_t) const { return std::sqrt(sum); }
};

struct Cosine {
  const double* norms;

  template <class V>
  GBD_SHARED static V term(V a, V b) {
    return a * b;
  }
  GBD_SHARED double finish(double sum, int64_t u, int64_t v) const {
    const double scale = norms[u] * norms[v];
    return scale == 0 ? 0 : sum / scale;
  }
};

template <class Metric, class T>
GBD_SHARED double sum_sparse_terms(const FeatureRows<T>& rows, int64_t u, int64_t v) {
  int64_t a = rows.offsets[u], b = rows.offsets[v];
  const int64_t a_end = rows.offsets[u + 1], b_end = rows.offsets[v + 1];
  double sum = 0;
  while (a < a_end && b < b_end) {
    const bool take_a = rows.columns[a] <= rows.columns[b], take_b = rows.columns[b] <= rows.columns[a];
    const double value_a = rows.values[a], value_b = rows.values[b];
    sum += Metric::term(take_a ? value_a : 0.0, take_b ? value_b : 0.0);
    a += take_a;
    b += take_b;
  }
  for (; a < a_end; ++a) sum += Metric::term(static_cast<double>(rows.values[a]), 0.0);
  for (; b < b_end; ++b) sum += Metric::term(0.0, static_cast<double>(rows.values[b]));
  return sum;
}

GBD_SHARED bool is_row(int64_t id, int64_t rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(rows);
}

// With gap = logit - largest logit, the entropy is log(1 + r) - sum(gap e^gap) / (1 + r), where r sums e^gap
// over all classes but one winner. Keeping that 1 apart lets confident rows keep their tiny entropies.
template <class V>
struct SoftmaxSums {
  V losers{};
  V winners{};
  V weighted{};

  GBD_SHARED void add(V gap, V exp_gap) {
    losers += gap == 0 ? V{} : exp_gap;
    winners += gap == 0 ? V{} + 1 : V{};
    weighted -= exp_gap == 0 ? V{} : gap * exp_gap;  // a logit of -inf is a class ruled out
  }
  GBD_SHARED V r() const { return losers + (winners - 1); }
  GBD_SHARED V entropy(V log1p_r) const { return log1p_r + weighted / (1 + r()); }
};

}  // namespace gbd
