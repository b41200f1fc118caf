#include "core/cuda_versions.hpp"
#include "cuda/gpu.cuh"

gbd::CudaVersions gbd::cuda_versions() { return {CUDART_VERSION, gpu::driver_version()}; }
