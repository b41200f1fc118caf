// Outputs on the host.
//
// A training step makes dozens of small tensors, for which torch's allocator costs as much as the
// arithmetic, and a few large ones, for which faulting in fresh pages does. So a small tensor is one
// malloc, and large blocks lie on huge pages and can be kept for the next step.
#pragma once

#include "third_party/dlpack/dlpack.h"

namespace gbd::bindings {

inline constexpr int kMostAxes = 4;

// Null if there is not enough memory.
DLManagedTensorVersioned* allocate_on_host(DLDataType type, const int64_t* shape, int rank);

// Freed blocks are kept between a call with true and its matching call with false.
void reuse_memory(bool on);

}  // namespace gbd::bindings
