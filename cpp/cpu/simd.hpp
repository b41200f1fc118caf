// Vectors as wide as the instruction set that this file is being compiled for.
//
// These are the compiler's own vector types, so arithmetic, comparisons and ?: work lane by lane.
#pragma once

#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "core/views.hpp"

#define GBD_INLINE inline __attribute__((always_inline))

namespace gbd::cpu {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

GBD_INLINE Floats splat(float value) { return value - Floats{}; }

GBD_INLINE Ints lane_numbers() {
  return []<int... I>(std::integer_sequence<int, I...>) {
    return Ints{I...};
  }(std::make_integer_sequence<int, kLanes>{});
}

GBD_INLINE Floats load(const float* from) {
  Floats v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

GBD_INLINE void store(float* to, Floats v) { std::memcpy(to, &v, sizeof v); }

// The first `count` lanes, 0 to kLanes, and zeros. Nothing past them is read.
GBD_INLINE Floats load(const float* from, int count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << count) - 1), from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < count));
#else
  if (count == kLanes) return load(from);
  return Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

GBD_INLINE void store(float* to, Floats v, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << count) - 1), v);
#else
  // AVX2's masked store is slow on AMD processors.
  if (count == kLanes) return store(to, v);
  for (int lane = 0; lane < count; ++lane) to[lane] = v[lane];
#endif
}

GBD_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }

template <int Distance>
GBD_INLINE Floats swap_lanes(Floats v) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
    return __builtin_shufflevector(v, v, (I ^ Distance)...);
  }(std::make_integer_sequence<int, kLanes>{});
}

template <int Distance = kLanes / 2>
GBD_INLINE float sum_lanes(Floats v) {
  if constexpr (Distance == 0) {
    return v[0];
  } else {
    return sum_lanes<Distance / 2>(v + swap_lanes<Distance>(v));
  }
}

// Bit i is set if lane i is not zero.
GBD_INLINE uint32_t nonzero_lanes(Floats v) {
#if defined(__AVX512F__)
  return _mm512_cmpneq_ps_mask(v, Floats{});
#elif defined(__AVX2__)
  return _mm256_movemask_ps((Floats)(v != 0.f));
#else
  return (v[0] != 0) | (v[1] != 0) << 1 | (v[2] != 0) << 2 | (v[3] != 0) << 3;
#endif
}

// e^x for x <= 0, to about 2e-7 of its value; 0 below -87, where the result would be denormal.
GBD_INLINE Floats exp_nonpositive(Floats x) {
  constexpr float kRound = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const Floats shifted = x * 1.44269504f + kRound;
  const Floats n = shifted - kRound;
  const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln 2, in two parts
  Floats series = r * (1.f / 720) + 1.f / 120;
  series = ((((series * r + 1.f / 24) * r + 1.f / 6) * r + 0.5f) * r + 1.f) * r + 1.f;
  const Floats power = (Floats)(((Words)shifted + 127) << 23);
  return x < -87.f ? Floats{} : series * power;
}

}  // namespace gbd::cpu
