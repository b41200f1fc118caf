// Copies many short runs of bytes, for which a call into torch costs more than the copy.
#include <algorithm>

#include "core/data.hpp"
#include "cpu/parallel.hpp"

namespace gbd {

void copy_pieces(const std::vector<Piece>& pieces, int64_t bytes, char* out) {
  constexpr int64_t kGrain = 1 << 19;
  cpu::parallel_for(bytes, kGrain, [&](int64_t at, int64_t end) {
    auto piece = std::ranges::upper_bound(pieces, at, {}, &Piece::end);
    for (; at < end; at = piece++->end) {
      const int64_t left = piece->end - at;
      std::copy_n(piece->from + piece->bytes - left, std::min(left, end - at), out + at);
    }
  });
}

}  // namespace gbd
