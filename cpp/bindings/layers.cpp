#include "bindings/tensor.hpp"

namespace gbd::bindings {

void bind_layers(py::module_&) {}

}  // namespace gbd::bindings
