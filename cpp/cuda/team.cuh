// Teams: 1 to 32 neighbouring lanes of a warp that work on one item.
//
// A reduction involves the whole warp, so every lane must reach it. Teams past the last item therefore
// repeat that item, and only `leads` tells them not to store it.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/gpu.cuh"

namespace gbd::gpu {

// The widest load that a lane can make.
template <class T>
struct alignas(16) Packet {
  static constexpr int kSize = 16 / sizeof(T);
  T values[kSize];
};

template <class T>
GBD_SHARED bool starts_packet(const T* address) {
  return reinterpret_cast<uintptr_t>(address) % sizeof(Packet<T>) == 0;
}

struct Team {
  int lane;
  int size;
  bool active;

  __device__ static Team whole_warp() { return {static_cast<int>(threadIdx.x % kWarp), kWarp, true}; }

  __device__ bool leads() const { return active && lane == 0; }

  // In a fixed order, and with the same bits on every lane if `combine` commutes.
  template <class T, class Combine>
  __device__ T reduce(T value, Combine combine) const {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
    }
    return value;
  }

  template <class T>
  __device__ T sum(T value) const {
    return reduce(value, [](T a, T b) { return a + b; });
  }

  template <class T>
  __device__ T max(T value) const {
    return reduce(value, [](T a, T b) { return a > b ? a : b; });
  }

  template <class T>
  __device__ T min(T value) const {
    return reduce(value, [](T a, T b) { return a < b ? a : b; });
  }

  // Calls visit(a[i], b[i]) for this lane's share of the positions.
  template <class T, class Visit>
  __device__ void share(const T* a, const T* b, int64_t count, const Visit& visit) const {
    constexpr int kSize = Packet<T>::kSize;
    const int64_t packets = starts_packet(a) && starts_packet(b) ? count / kSize : 0;
#pragma unroll 4
    for (int64_t i = lane; i < packets; i += size) {
      const Packet<T> of_a = reinterpret_cast<const Packet<T>*>(a)[i];
      const Packet<T> of_b = reinterpret_cast<const Packet<T>*>(b)[i];
      for (int j = 0; j < kSize; ++j) visit(of_a.values[j], of_b.values[j]);
    }
#pragma unroll 4
    for (int64_t i = packets * kSize + lane; i < count; i += size) visit(a[i], b[i]);
  }

  template <class T, class Visit>
  __device__ void share(const T* values, int64_t count, const Visit& visit) const {
    share(values, values, count, [&](T value, T) { visit(value); });
  }

  __device__ float dot(const float* a, const float* b, int64_t count) const {
    float own = 0;
    share(a, b, count, [&](float x, float y) { own += x * y; });
    return sum(own);
  }
};

template <class Body>
__global__ void __launch_bounds__(kBlock) each_team(int64_t count, int log2_size, Body body) {
  const int size = 1 << log2_size;
  if (thread_number() / kWarp * kWarp >> log2_size >= count) return;  // the whole warp leaves, or none of it
  const int64_t item = thread_number() >> log2_size;
  body(Team{static_cast<int>(threadIdx.x) & (size - 1), size, item < count}, item < count ? item : count - 1);
}

// Calls body(team, item) for each item, on the largest teams that have at most `lanes` lanes.
template <class Body>
void for_each_team(Context& context, int64_t count, int64_t lanes, Body body) {
  const int log2_size = std::bit_width(static_cast<unsigned>(std::clamp<int64_t>(lanes, 1, kWarp))) - 1;
  launch(context, each_team<Body>, ceil_div(count << log2_size, kBlock), kBlock, count, log2_size, body);
}

}  // namespace gbd::gpu
