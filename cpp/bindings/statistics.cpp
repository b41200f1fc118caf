#include "bindings/tensor.hpp"

namespace gbd::bindings {

void bind_statistics(py::module_&) {}

}  // namespace gbd::bindings
