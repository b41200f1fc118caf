// Selection on the CPU, after Floyd and Rivest: a sample brackets the wanted score, and one pass keeps the
// few scores inside the bracket. If the sample misleads, every score is searched instead.
#include <algorithm>
#include <limits>
#include <mutex>
#include <type_traits>
#include <vector>

#include "core/statistics.hpp"
#include "cpu/parallel.hpp"
#include "cpu/simd.hpp"

namespace gbd {
namespace {

// How scores fall about a bracket. NaN is neither below nor above, so it is kept.
template <class T>
struct Sifted {
  int64_t below = 0;
  std::vector<T> inside;
};

template <class T>
void sift_range(const T* scores, int64_t count, T low, T high, Sifted<T>& sifted) {
  constexpr int64_t kBlock = 1024;
  T kept[kBlock + cpu::kLanes];
  for (int64_t i = 0; i < count;) {
    const int64_t end = std::min(count, i + kBlock);
    int64_t inside = 0, below = 0;
#ifdef __AVX512F__
    if constexpr (std::is_same_v<T, float>) {
      for (; i + cpu::kLanes <= end; i += cpu::kLanes) {
        const cpu::Floats v = cpu::load(scores + i);
        const __mmask16 under = _mm512_cmp_ps_mask(v, cpu::splat(low), _CMP_LT_OQ);
        const __mmask16 within = _mm512_mask_cmp_ps_mask(~under, v, cpu::splat(high), _CMP_NGT_UQ);
        cpu::store(kept + inside, _mm512_maskz_compress_ps(within, v));
        inside += __builtin_popcount(within);
        below += __builtin_popcount(under);
      }
    }
#endif
    for (; i < end; ++i) {
      kept[inside] = scores[i];
      inside += !((scores[i] < low) | (scores[i] > high));
      below += scores[i] < low;
    }
    sifted.below += below;
    sifted.inside.insert(sifted.inside.end(), kept, kept + inside);
  }
}

template <class T>
Sifted<T> sift(Span<const T> scores, T low, T high) {
  Sifted<T> all;
  std::mutex lock;
  cpu::parallel_for(scores.size, 1 << 17, [&](int64_t begin, int64_t end) {
    Sifted<T> piece;
    sift_range(scores.data + begin, end - begin, low, high, piece);
    const std::lock_guard held(lock);
    all.below += piece.below;
    all.inside.insert(all.inside.end(), piece.inside.begin(), piece.inside.end());
  });
  return all;
}

template <class T>
T select_among_all(Span<const T> scores, int64_t rank) {
  std::vector<T> copy(scores.data, scores.data + scores.size);
  if (std::ranges::any_of(copy, [](T score) { return score != score; }))
    return std::numeric_limits<T>::quiet_NaN();
  std::ranges::nth_element(copy, copy.begin() + rank);
  return copy[rank];
}

template <class T>
T select(Span<const T> scores, int64_t rank) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  if (scores.size < 512) return select_among_all(scores, rank);
  std::vector<T> sample(static_cast<size_t>(std::pow(scores.size, 2.0 / 3) / 2));
  const int64_t drawn = std::ssize(sample), stride = scores.size / drawn;
  for (int64_t i = 0; i < drawn; ++i) sample[i] = scores[i * stride];

  const double share = static_cast<double>(rank) / scores.size;
  const double margin = 3.5 * std::sqrt(drawn * share * (1 - share)) + 2;  // standard deviations of the rank
  const auto low_rank = static_cast<int64_t>(share * drawn - margin);
  const auto high_rank = static_cast<int64_t>(share * drawn + margin);
  const T low = low_rank > 0 ? select<T>({sample.data(), drawn}, low_rank) : -kInfinity;
  const T high = high_rank < drawn ? select<T>({sample.data(), drawn}, high_rank) : kInfinity;

  const Sifted<T> sifted = sift(scores, low, high);
  const Span<const T> inside{sifted.inside.data(), std::ssize(sifted.inside)};
  if (rank < sifted.below || rank >= sifted.below + inside.size) return select_among_all(scores, rank);
  // Ties can keep the bracket from narrowing.
  return inside.size < scores.size / 2 ? select(inside, rank - sifted.below)
                                       : select_among_all(inside, rank - sifted.below);
}

}  // namespace

template <class T>
void select_score(Context&, Span<const T> scores, int64_t rank, T* result) {
  *result = select(scores, rank);
}

template void select_score(Context&, Span<const float>, int64_t, float*);
template void select_score(Context&, Span<const double>, int64_t, double*);

}  // namespace gbd
