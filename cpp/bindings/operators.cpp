#include "bindings/tensor.hpp"

namespace gbd::bindings {

void bind_operators(py::module_&) {}

}  // namespace gbd::bindings
