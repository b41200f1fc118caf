// The host has a cheaper way to cut a batch. This one lets the GPU's training be tested without a GPU.
#include "core/padding.hpp"

namespace gbd {

void cut_padded(Context&, const PaddedCut& cut) {
  for (int64_t at = 0; at < cut.extent(); ++at) cut.fill(at);
}

}  // namespace gbd
