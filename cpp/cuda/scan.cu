// CUB is slow to compile, so this file alone includes it.
#include <cub/device/device_scan.cuh>

#include "cuda/gpu.cuh"

namespace gbd::gpu {

void exclusive_scan(Context& context, Span<int64_t> values) {
  size_t bytes = 0;
  const auto scan = [&](void* workspace) {
    check(cub::DeviceScan::ExclusiveSum(workspace, bytes, values.data, values.size, stream_of(context)),
          "scanning");
  };
  scan(nullptr);  // only sets `bytes`, to at least 1
  scan(context.scratch<char>(bytes));
}

}  // namespace gbd::gpu
