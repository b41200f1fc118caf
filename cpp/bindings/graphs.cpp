#include "bindings/tensor.hpp"

namespace gbd::bindings {

void bind_graphs(py::module_&) {}

}  // namespace gbd::bindings
