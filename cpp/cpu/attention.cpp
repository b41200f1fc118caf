// Graph attention, with the softmax over a row's entries fused into the aggregation.
//
// The lanes of a vector hold the heads. The forward pass keeps nothing for each entry: the backward
// pass computes the softmax again, first by rows for the logits' gradients, then by columns for z's.
#include <vector>

#include "cpu/parallel.hpp"
#include "cpu/tiles.hpp"

namespace gbd {
namespace {

using namespace cpu;

constexpr int64_t kLookAhead = 6;

// The softmax of one row, for the heads from `first` on that fill a vector.
class RowSoftmax {
 public:
  RowSoftmax(const Attention& attention, Matrix<const float> scores)
      : a_(attention.a), scores_(scores), heads_(attention.heads()), mask_(attention.dropout) {}

  GBD_INLINE void compute(int64_t row, int64_t first) {
    begin_ = a_.offsets[row], first_ = first, lanes_ = lanes_left(heads_ - first);
    const int64_t end = a_.offsets[row + 1];
    if (begin_ == end) return;
    if (std::ssize(shares_) < end - begin_) shares_.resize(end - begin_);
    target_ = load(scores_.row(a_.indices[begin_]) + heads_ + first, lanes_);
    Floats top = splat(-__builtin_inff()), sum = splat(1e-16f);
    for (int64_t e = begin_; e < end; ++e) {
      const Floats raw = raw_logit(e);
      share(e) = max(raw, raw * kAttentionSlope);
      top = a_.weights[e] != 0 ? max(top, share(e)) : top;
    }
    for (int64_t e = begin_; e < end; ++e) {
      share(e) = exp_nonpositive(-max(top - share(e), splat(-60)));  // only an absent entry can pass the top
      sum += a_.weights[e] * share(e);
    }
    const Floats scale = 1.f / sum;
    for (int64_t e = begin_; e < end; ++e) share(e) *= scale;
  }

  // The coefficient of one occurrence of the entry, before dropout.
  GBD_INLINE Floats& share(int64_t e) { return shares_[e - begin_].heads; }
  GBD_INLINE Floats raw_logit(int64_t e) const {
    return load(scores_.row(a_.indices[e]) + first_, lanes_) + target_;
  }
  GBD_INLINE Floats kept(int64_t e) const {
    return mask_.active() ? dropout_factors(mask_, e * heads_ + first_) : splat(1);
  }
  int lanes() const { return lanes_; }

 private:
  struct Share {
    Floats heads;
  };
  const SparseMatrix a_;
  const Matrix<const float> scores_;
  const int64_t heads_;
  const DropoutMask mask_;
  std::vector<Share> shares_;
  Floats target_;
  int64_t begin_, first_;
  int lanes_;
};

GBD_INLINE void fetch_ahead(Csr a, Matrix<const float> h, int64_t e) {
  prefetch(h.row(a.indices[std::min(e + kLookAhead, a.entries - 1)]), h.cols);
}

// out += coefficients[head] * source, for each head's columns.
GBD_INLINE void add_heads(const float* coefficients, int64_t heads, int64_t width, const float* source,
                          float* out) {
  for (int64_t head = 0; head < heads; ++head, source += width, out += width) {
    const float factor = coefficients[head];
    int64_t c = 0;
    for (; c + kLanes <= width; c += kLanes) store(out + c, load(out + c) + factor * load(source + c));
    for (; c < width; ++c) out[c] += factor * source[c];
  }
}

// out = sum over e of coefficients(e)[head] * row(e), for each head's columns.
template <class Coefficients, class Row>
GBD_INLINE void sum_heads(int64_t heads, int64_t width, int64_t begin, int64_t end,
                          const Coefficients& coefficients, const Row& row, float* out) {
  // A strip may span several heads where no vector does.
  const int64_t span = width % kLanes == 0 ? heads * width : width;
  int64_t head = 0, left_in_head = width;
  for (int64_t start = 0; start < heads * width; start += span) {
    for_strips<8>(start, start + span, [&](auto strip) __attribute__((always_inline)) {
      int64_t head_of[strip.kVectors];
      GBD_UNROLL for (int v = 0; v < strip.kVectors; ++v) {
        head_of[v] = head;
        if ((left_in_head -= kLanes) <= 0) ++head, left_in_head = width;
      }
      weighted_sum(
          strip, begin, end, [&](int64_t e, int v) { return coefficients(e)[head_of[v]]; }, row, out);
    });
  }
}

int64_t attention_grain(Csr a, int64_t columns) {
  return grain_for((2 + a.entries / std::max<int64_t>(a.rows, 1)) * (columns + 64));
}

// For each entry, writes the coefficients and then the gradients of the raw logits, a head each.
void differentiate_rows(const Attention attention, Matrix<const float> scores, Matrix<const float> gradient,
                        Matrix<float> per_entry, Span<float> weight_gradient, int64_t begin, int64_t end) {
  const SparseMatrix& a = attention.a;
  const int64_t heads = attention.heads(), width = attention.width();
  RowSoftmax softmax(attention, scores);
  for (int64_t r = begin; r < end; ++r) {
    for (int64_t e = a.offsets[r]; e < a.offsets[r + 1]; ++e) {
      fetch_ahead(a, attention.z, e);
      fetch_ahead(a, scores, e);
      const float *from = attention.z.row(a.indices[e]), *to = gradient.row(r);
      for (int64_t h = 0; h < heads; ++h)
        per_entry.row(e)[heads + h] = dot(to + h * width, from + h * width, width);
      if (weight_gradient.data) weight_gradient[e] = 0;
    }
    for (int64_t first = 0; first < heads; first += kLanes) {
      softmax.compute(r, first);
      const int lanes = softmax.lanes();
      Floats mean = {};
      for (int64_t e = a.offsets[r]; e < a.offsets[r + 1]; ++e) {
        mean +=
            softmax.share(e) * a.weights[e] * softmax.kept(e) * load(per_entry.row(e) + heads + first, lanes);
      }
      for (int64_t e = a.offsets[r]; e < a.offsets[r + 1]; ++e) {
        float* slot = per_entry.row(e) + first;
        const Floats kept = softmax.kept(e), share = softmax.share(e);
        const Floats by_weight = share * (kept * load(slot + heads, lanes) - mean);
        const Floats by_logit = by_weight * a.weights[e];
        store(slot, share * kept * a.weights[e], lanes);
        store(slot + heads, softmax.raw_logit(e) > 0.f ? by_logit : by_logit * kAttentionSlope, lanes);
        if (weight_gradient.data) weight_gradient[e] += sum_lanes(by_weight);
      }
    }
  }
}

}  // namespace

void attend(Context&, const Attention& shared, const Epilogue& epilogue, Matrix<float> scores,
            Matrix<float> out) {
  const int64_t heads = shared.heads(), width = shared.width();
  parallel_for(scores.rows, grain_for(4 * out.cols), [&, attention = shared](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      for (int64_t h = 0; h < heads; ++h) {
        const float* z = attention.z.row(c) + h * width;
        scores.row(c)[h] = dot(z, attention.vectors.row(h), width);
        scores.row(c)[heads + h] = dot(z, attention.vectors.row(heads + h), width);
      }
    }
  });
  parallel_for(out.rows, attention_grain(shared.a, out.cols),
               [&, attention = shared](int64_t begin, int64_t end) {
                 const SparseMatrix& a = attention.a;
                 const Matrix<const float> known{scores.data, scores.rows, scores.cols};
                 RowSoftmax softmax(attention, known);
                 for (int64_t r = begin, finished = begin; r < end; ++r) {
                   for (int64_t first = 0; first < heads; first += kLanes) {
                     softmax.compute(r, first);
                     for (int64_t e = a.offsets[r]; e < a.offsets[r + 1]; ++e) {
                       fetch_ahead(a, attention.z, e);
                       __builtin_prefetch(known.row(a.indices[std::min(e + 32, a.entries - 1)]));
                       softmax.share(e) *= softmax.kept(e) * a.weights[e];
                     }
                     sum_heads(
                         softmax.lanes(), width, a.offsets[r], a.offsets[r + 1],
                         [&](int64_t e) { return reinterpret_cast<const float*>(&softmax.share(e)); },
                         [&](int64_t e) { return attention.z.row(a.indices[e]) + first * width; },
                         out.row(r) + first * width);
                   }
                   if (r + 1 == end || r + 1 - finished == 16)
                     finish_rows(epilogue, out, finished, r + 1), finished = r + 1;
                 }
               });
}

void attend_backward(Context& context, const Attention& shared, Csr transposed, const int32_t* entries,
                     Matrix<const float> scores, Matrix<const float> gradient, AttentionGradients out) {
  const int64_t heads = shared.heads(), width = shared.width();
  const SparseMatrix& a = shared.a;
  const Matrix<float> per_entry{context.scratch<float>(a.entries * 2 * heads), a.entries, 2 * heads};
  const Matrix<float> by_target{context.scratch<float>(a.rows * heads), a.rows, heads};
  parallel_for(a.rows, attention_grain(a, gradient.cols), [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; r += 64) {
      const int64_t stop = std::min(r + 64, end);
      differentiate_rows(shared, scores, gradient, per_entry, out.weights, r, stop);
      for (int64_t row = r; row < stop; ++row) {
        for_strips<1>(0, heads, [&](auto strip) {
          weighted_sum(
              strip, a.offsets[row], a.offsets[row + 1], [](int64_t, int) { return 1.f; },
              [&](int64_t e) { return per_entry.row(e) + heads; }, by_target.row(row));
        });
      }
    }
  });
  parallel_for(transposed.rows, attention_grain(transposed, gradient.cols), [&](int64_t begin, int64_t end) {
    for (int64_t c = begin; c < end; ++c) {
      float *z = out.z.row(c), *by_score = out.scores.row(c);
      std::fill_n(by_score, 2 * heads, 0.f);
      for (int64_t t = transposed.offsets[c]; t < transposed.offsets[c + 1]; ++t) {
        const int64_t r = transposed.indices[t], e = entries[t];
        fetch_ahead(transposed, gradient, t);
        __builtin_prefetch(per_entry.row(entries[std::min(t + 2 * kLookAhead, transposed.entries - 1)]));
        for (int64_t h = 0; h < heads; ++h) by_score[h] += per_entry.row(e)[heads + h];
        if (e != a.offsets[r]) continue;
        for (int64_t h = 0; h < heads; ++h) by_score[heads + h] += by_target.row(r)[h];
      }
      sum_heads(
          heads, width, transposed.offsets[c], transposed.offsets[c + 1],
          [&](int64_t t) { return per_entry.row(entries[t]); },
          [&](int64_t t) { return gradient.row(transposed.indices[t]); }, z);
      add_heads(by_score, heads, width, shared.vectors.row(0), z);
      add_heads(by_score + heads, heads, width, shared.vectors.row(heads), z);
    }
  });
}

}  // namespace gbd
