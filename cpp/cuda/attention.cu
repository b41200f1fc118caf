// Graph attention as a sequence of reductions over rows, with a number for each entry and head between them.
// Each is a kernel of its own, so what one writes is complete before the next reads it.
#include "cuda/epilogue.cuh"
#include "cuda/segments.cuh"
#include "cuda/team.cuh"

namespace gbd {
namespace gpu {

inline Matrix<float> scratch_matrix(Context& context, int64_t rows, int64_t columns) {
  return {context.scratch<float>(rows * columns), rows, columns};
}

// The softmax of each row and head. An entry's share is its power times its row's scale.
struct Softmax {
  Attention attention;
  Matrix<const float> scores;
  Matrix<float> scales;
  Matrix<float> powers;
  Matrix<float> coefficients;  // the powers, times weight and dropout

  __device__ float raw_logit(int64_t row, int64_t e, int head) const {
    const SparseMatrix& a = attention.a;
    return scores.row(a.indices[e])[head] + scores.row(a.indices[a.offsets[row]])[attention.heads() + head];
  }
  __device__ float logit(int64_t row, int64_t e, int head) const {
    const float raw = raw_logit(row, e, head);
    return raw > 0 ? raw : raw * kAttentionSlope;
  }
  __device__ float kept(int64_t e, int head) const {
    return dropout_factor(DropoutMask(attention.dropout), e * attention.heads() + head);
  }
};

Softmax compute_softmax(Context& context, const Attention& attention, Matrix<const float> scores) {
  const SparseMatrix a = attention.a;
  const int64_t heads = attention.heads();
  const Matrix<float> tops = scratch_matrix(context, a.rows, heads);
  const Softmax softmax{attention, scores, scratch_matrix(context, a.rows, heads),
                        scratch_matrix(context, a.entries, heads), scratch_matrix(context, a.entries, heads)};
  const auto present_logit = [=] __device__(int64_t row, int64_t e, int head) {
    return a.weights[e] != 0 ? softmax.logit(row, e, head) : -INFINITY;
  };
  reduce_rows<Maximum>(context, a, heads, present_logit, Finish{{}, tops});
  const auto weighted_power = [=] __device__(int64_t row, int64_t e, int head) {
    const float gap = softmax.logit(row, e, head) - tops.row(row)[head];
    const float power = softmax.powers.row(e)[head] =
        expf(gap > 60 ? 60 : gap);  // only an absent entry can pass the top
    softmax.coefficients.row(e)[head] = a.weights[e] * power * softmax.kept(e, head);
    return a.weights[e] * power;
  };
  reduce_rows<Sum, kTermWrites>(context, a, heads, weighted_power,
                                [=] __device__(int64_t row, int head, float sum) {
                                  softmax.scales.row(row)[head] = 1 / (sum + 1e-16f);
                                });
  return softmax;
}

// Fills the gradients of the raw logits, by entry and summed by row. It also scales the coefficients, and
// replaces the powers by each head's gradient for the entry's weight.
void differentiate_softmax(Context& context, const Softmax& softmax, Matrix<const float> gradient,
                           Matrix<float> by_logit, Matrix<float> by_target) {
  const SparseMatrix a = softmax.attention.a;
  const int64_t heads = softmax.attention.heads(), width = softmax.attention.width();
  const Matrix<float> sums = scratch_matrix(context, a.rows, heads);
  const auto weighted_slope = [=] __device__(int64_t row, int64_t e, int head) {
    const float *from = softmax.attention.z.row(a.indices[e]) + head * width,
                *to = gradient.row(row) + head * width;
    const float slope = by_logit.row(e)[head] = softmax.kept(e, head) * Team{0, 1, true}.dot(from, to, width);
    return a.weights[e] * softmax.powers.row(e)[head] * slope;
  };
  reduce_rows<Sum, kTermWrites>(context, a, heads, weighted_slope, Finish{{}, sums});
  const auto logit_gradient = [=] __device__(int64_t row, int64_t e, int head) {
    const float scale = softmax.scales.row(row)[head], mean = sums.row(row)[head] * scale;
    softmax.coefficients.row(e)[head] *= scale;
    const float by_weight = softmax.powers.row(e)[head] *= scale * (by_logit.row(e)[head] - mean);
    return by_logit.row(e)[head] =
               by_weight * a.weights[e] * (softmax.raw_logit(row, e, head) > 0 ? 1 : kAttentionSlope);
  };
  reduce_rows<Sum, kTermWrites>(context, a, heads, logit_gradient, Finish{{}, by_target});
}

}  // namespace gpu

using namespace gpu;

void attend(Context& context, const Attention& attention, const Epilogue& epilogue, Matrix<float> scores,
            Matrix<float> out) {
  const int heads = static_cast<int>(attention.heads()), width = static_cast<int>(attention.width());
  for_each_team(context, scores.rows * scores.cols, width / Packet<float>::kSize,
                [=] __device__(Team team, int64_t at) {
                  const int vector = static_cast<int>(at % scores.cols);
                  const float* z = attention.z.row(at / scores.cols) + vector % heads * width;
                  const float score = team.dot(z, attention.vectors.row(vector), width);
                  if (team.leads()) scores.data[at] = score;
                });
  const Softmax softmax = compute_softmax(context, attention, {scores.data, scores.rows, scores.cols});
  const Finish finish{epilogue, out};
  const auto message = [=] __device__(int64_t, int64_t e, int column) {
    return softmax.coefficients.row(e)[column / width] * attention.z.row(attention.a.indices[e])[column];
  };
  reduce_rows<Sum>(context, attention.a, out.cols, message,
                   [=] __device__(int64_t row, int column, float sum) {
                     finish(row, column, sum * softmax.scales.row(row)[column / width]);
                   });
}

void attend_backward(Context& context, const Attention& attention, Csr transposed, const int32_t* entries,
                     Matrix<const float> scores, Matrix<const float> gradient, AttentionGradients out) {
  const SparseMatrix a = attention.a;
  const int heads = static_cast<int>(attention.heads()), width = static_cast<int>(attention.width());
  const Softmax softmax = compute_softmax(context, attention, scores);
  const Matrix<float> by_logit = scratch_matrix(context, a.entries, heads),
                      by_target = scratch_matrix(context, a.rows, heads);
  differentiate_softmax(context, softmax, gradient, by_logit, by_target);
  for_each(context, out.weights.size, [=] __device__(int64_t e) {
    float sum = 0;
    for (int head = 0; head < heads; ++head) sum += softmax.powers.row(e)[head];
    out.weights[e] = sum;
  });

  const auto by_score = [=] __device__(int64_t, int64_t t, int vector) {
    const int64_t row = transposed.indices[t], e = entries[t];
    if (vector < heads) return by_logit.row(e)[vector];
    return e == a.offsets[row] ? by_target.row(row)[vector - heads] : 0.f;
  };
  reduce_rows<Sum>(context, transposed, 2 * heads, by_score, Finish{{}, out.scores});
  const auto by_message = [=] __device__(int64_t, int64_t t, int column) {
    return softmax.coefficients.row(entries[t])[column / width] * gradient.row(transposed.indices[t])[column];
  };
  reduce_rows<Sum>(context, transposed, out.z.cols, by_message,
                   [=] __device__(int64_t node, int column, float sum) {
                     const float* by_scores = out.scores.row(node) + column / width;
                     out.z.row(node)[column] = sum + by_scores[0] * attention.vectors.row(0)[column] +
                                               by_scores[heads] * attention.vectors.row(heads)[column];
                   });
}

}  // namespace gbd
