// Radix selection on the GPU: each pass counts the next byte of the scores that match the bytes found so far.
#include <algorithm>
#include <cstring>

#include "core/statistics.hpp"
#include "cuda/gpu.cuh"

namespace gbd {
namespace gpu {

constexpr int kDigits = 256;

// An unsigned number that orders as the score does.
template <class T>
struct Key {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr Bits kSign = Bits{1} << (kBits - 1);

  __device__ static Bits of(T score) {
    Bits bits;
    memcpy(&bits, &score, sizeof bits);
    return bits & kSign ? ~bits : bits | kSign;
  }

  __device__ static T score(Bits key) {
    const Bits bits = key & kSign ? key ^ kSign : ~key;
    T value;
    memcpy(&value, &bits, sizeof bits);
    return value;
  }
};

struct Search {
  unsigned long long counts[kDigits];
  uint64_t found;  // the key's leading digits
  int64_t passed;  // how many keys begin with lower ones
  int has_nan;
};

template <class T>
__global__ void __launch_bounds__(kDigits) count_digits(Span<const T> scores, int shift, Search* search) {
  __shared__ unsigned counts[kDigits];
  counts[threadIdx.x] = 0;
  __syncthreads();
  const uint64_t found = search->found;
  for (int64_t i = thread_number(); i < scores.size; i += int64_t{gridDim.x} * blockDim.x) {
    const uint64_t digits = Key<T>::of(scores[i]) >> shift;
    if (digits / kDigits == found) atomicAdd(counts + digits % kDigits, 1u);
    if (scores[i] != scores[i]) atomicOr(&search->has_nan, 1);
  }
  __syncthreads();
  const unsigned long long count = counts[threadIdx.x];
  if (count > 0) atomicAdd(search->counts + threadIdx.x, count);
}

template <class T>
__global__ void choose_digit(Search* search, int64_t rank, T* result) {
  int digit = 0;
  int64_t passed = search->passed;
  while (passed + static_cast<int64_t>(search->counts[digit]) <= rank) passed += search->counts[digit++];
  search->passed = passed;
  search->found = search->found * kDigits + digit;
  for (auto& count : search->counts) count = 0;
  *result = search->has_nan ? NAN : Key<T>::score(static_cast<typename Key<T>::Bits>(search->found));
}

}  // namespace gpu

template <class T>
void select_score(Context& context, Span<const T> scores, int64_t rank, T* result) {
  using namespace gpu;
  Search* search = zeros<Search>(context, 1);
  const int64_t blocks = std::min<int64_t>(ceil_div(scores.size, kDigits), 8 * multiprocessors());
  for (int shift = Key<T>::kBits - 8; shift >= 0; shift -= 8) {
    launch(context, count_digits<T>, blocks, kDigits, scores, shift, search);
    launch(context, choose_digit<T>, 1, 1, search, rank, result);  // the last pass's result stands
  }
}

template void select_score(Context&, Span<const float>, int64_t, float*);
template void select_score(Context&, Span<const double>, int64_t, double*);

}  // namespace gbd
