// Counter-based random streams: a draw depends on its key and position alone, so on neither the
// thread count nor the device. The mixing function is SplitMix64's.
#pragma once

#include "core/views.hpp"

namespace gbd {

inline constexpr uint64_t kGoldenGamma = 0x9E3779B97F4A7C15ull;

GBD_SHARED uint64_t mix(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
  return z ^ (z >> 31);
}

class RandomStream {
 public:
  GBD_SHARED RandomStream(uint64_t seed, uint64_t item) : key_(mix(mix(seed + kGoldenGamma) + item)) {}

  GBD_SHARED uint64_t bits(uint64_t position) const { return mix(key_ + (position + 1) * kGoldenGamma); }

  // Uniform on [0, bound). The bias is at most bound / 2^64.
  GBD_SHARED uint64_t below(uint64_t position, uint64_t bound) const {
    return static_cast<uint64_t>((static_cast<unsigned __int128>(bits(position)) * bound) >> 64);
  }

  // Uniform on [0, 1).
  GBD_SHARED double uniform(uint64_t position) const {
    return static_cast<double>(bits(position) >> 11) * 0x1p-53;
  }

 private:
  uint64_t key_;
};

}  // namespace gbd
