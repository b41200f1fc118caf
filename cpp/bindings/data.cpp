#include "bindings/tensor.hpp"

namespace gbd::bindings {

void bind_data(py::module_&) {}

}  // namespace gbd::bindings
