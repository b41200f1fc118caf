// Drawing a trigger. It is a few bits, so it is drawn on the host for every device.
#pragma once

#include <cmath>

#include "core/random.hpp"

namespace gbd {

// G(k, p) given that it has an edge. This is what drawing again until it has one gives, but takes one pass
// however small p is: until the first edge, a pair's chance is p over the chance that any pair left is an
// edge.
inline void draw_er_trigger(double p, uint64_t seed, Matrix<bool> trigger) {
  constexpr uint64_t kNoGraph = ~uint64_t{0};  // a stream that no graph's placement shares
  const RandomStream stream(seed, kNoGraph);
  const int64_t k = trigger.rows, pairs = k * (k - 1) / 2;
  bool has_edge = false;
  for (int64_t i = 0, pair = 0; i < k; ++i) {
    trigger.row(i)[i] = false;
    for (int64_t j = i + 1; j < k; ++j, ++pair) {
      const int64_t left = pairs - pair;
      const double chance = has_edge ? p : left == 1 ? 1 : p / -std::expm1(left * std::log1p(-p));
      const bool is_edge = stream.uniform(pair) < chance;
      trigger.row(i)[j] = trigger.row(j)[i] = is_edge;
      has_edge |= is_edge;
    }
  }
}

}  // namespace gbd
