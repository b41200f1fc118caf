#include "core/padding.hpp"
#include "cuda/gpu.cuh"

namespace gbd {

void cut_padded(Context& context, const PaddedCut& cut) {
  gpu::for_each(context, cut.extent(), [=] __device__(int64_t at) { cut.fill(at); });
}

}  // namespace gbd
