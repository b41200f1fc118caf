#pragma once

namespace gbd {

// Each is 1000 * major + 10 * minor.
struct CudaVersions {
  int module;
  int driver;  // the newest that it runs, or 0 if there is none
};

CudaVersions cuda_versions();

}  // namespace gbd
