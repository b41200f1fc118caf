// Row and edge statistics on the GPU. A team of lanes takes a row, and is small enough that each lane has
// several loads in flight.
#include "core/statistics.hpp"
#include "cuda/team.cuh"

namespace gbd {
namespace gpu {

constexpr int kValuesPerLane = 16;

template <class T>
int64_t lanes_for(const FeatureRows<T>& rows) {
  constexpr int kLanesIfSparse = 4;  // the lengths of sparse rows are known to the device alone
  return rows.offsets ? kLanesIfSparse : rows.width / kValuesPerLane;
}

template <class T>
__device__ Moments<double> moments_about(double origin, Team team, const FeatureRows<T>& rows, int64_t i) {
  Moments<double> own;
  team.share(rows.row(i), rows.stored(i), [&](T value) { own.add(value - origin); });
  return {team.sum(own.sum), team.sum(own.squares)};
}

template <class Metric, class T>
bool measure_edges(Context& context, const FeatureRows<T>& rows, Matrix<const int64_t> edge_index,
                   Metric metric, T* result) {
  int* faults = zeros<int>(context, 1);
  // Rows are far apart, so a wider team, which asks for more of a cache line at once, is better.
  const int64_t lanes = rows.offsets ? 1 : 2 * lanes_for(rows);
  for_each_team(context, edge_index.cols, lanes, [=] __device__(Team team, int64_t edge) {
    const int64_t u = edge_index.row(0)[edge], v = edge_index.row(1)[edge];
    const bool valid = is_row(u, rows.count) && is_row(v, rows.count);
    double sum = 0;
    if (valid && rows.offsets) {
      sum = sum_sparse_terms<Metric>(rows, u, v);
    } else if (valid) {
      team.share(rows.row(u), rows.row(v), rows.width,
                 [&](double a, double b) { sum += Metric::term(a, b); });
    }
    sum = team.sum(sum);
    if (team.leads() && valid) result[edge] = static_cast<T>(metric.finish(sum, u, v));
    if (!valid) atomicOr(faults, 1);
  });
  return read(context, faults) == 0;
}

__device__ inline float quick_exp(float x) { return __expf(x); }
__device__ inline double quick_exp(double x) { return exp(x); }

}  // namespace gpu

template <class T>
void row_std(Context& context, const FeatureRows<T>& rows, T* result) {
  gpu::for_each_team(context, rows.count, gpu::lanes_for(rows), [=] __device__(gpu::Team team, int64_t i) {
    const Moments<double> moments = gpu::moments_about(rows.origin(i), team, rows, i);
    if (team.leads()) result[i] = static_cast<T>(standard_deviation(moments, rows.width));
  });
}

template <class T>
bool edge_metric(Context& context, const FeatureRows<T>& rows, Matrix<const int64_t> edge_index,
                 EdgeMetric metric, T* result) {
  if (metric == EdgeMetric::kDistance)
    return gpu::measure_edges(context, rows, edge_index, Distance{}, result);
  double* norms = context.scratch<double>(rows.count);
  gpu::for_each_team(context, rows.count, gpu::lanes_for(rows), [=] __device__(gpu::Team team, int64_t i) {
    const double squares = gpu::moments_about(0, team, rows, i).squares;
    if (team.leads()) norms[i] = sqrt(squares);
  });
  return gpu::measure_edges(context, rows, edge_index, Cosine{norms}, result);
}

// The second pass over a row finds it in the cache.
template <class T>
void entropy(Context& context, Matrix<const T> logits, T* result) {
  const int64_t lanes = logits.cols / gpu::kValuesPerLane;
  gpu::for_each_team(context, logits.rows, lanes, [=] __device__(gpu::Team team, int64_t i) {
    T largest = logits.row(i)[0];
    team.share(logits.row(i), logits.cols, [&](T logit) { largest = logit > largest ? logit : largest; });
    largest = team.max(largest);
    SoftmaxSums<T> own;
    team.share(logits.row(i), logits.cols,
               [&](T logit) { own.add(logit - largest, gpu::quick_exp(logit - largest)); });
    const SoftmaxSums<T> sums{team.sum(own.losers), team.sum(own.winners), team.sum(own.weighted)};
    if (team.leads()) result[i] = sums.entropy(std::log1p(sums.r()));
  });
}

template void row_std(Context&, const FeatureRows<float>&, float*);
template void row_std(Context&, const FeatureRows<double>&, double*);
template bool edge_metric(Context&, const FeatureRows<float>&, Matrix<const int64_t>, EdgeMetric, float*);
template bool edge_metric(Context&, const FeatureRows<double>&, Matrix<const int64_t>, EdgeMetric, double*);
template void entropy(Context&, Matrix<const float>, float*);
template void entropy(Context&, Matrix<const double>, double*);

}  // namespace gbd
