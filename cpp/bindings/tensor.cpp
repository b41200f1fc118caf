#include "bindings/tensor.hpp"

#include <utility>

#include "bindings/host_memory.hpp"

namespace gbd::bindings {
namespace {

const dlpack::Exchange* exchange = nullptr;
PyTypeObject* tensor_class = nullptr;
py::handle current_cuda_device;
int32_t module_device_type = dlpack::kCpu;

std::string type_name(dlpack::Type type) {
  if (type.code == dlpack::kBool) return "bool";
  const char* kind = type.code == dlpack::kFloat ? "float" : type.code == dlpack::kInt ? "int" : "uint";
  return kind + std::to_string(type.bits);
}

// OpenMP's thread count belongs to the calling thread, and torch gives a new one its own only when asked.
void adopt_thread_count() {
  thread_local bool adopted = false;
  if (!std::exchange(adopted, true)) py::module_::import("torch").attr("get_num_threads")();
}

}  // namespace

bool is_contiguous(const dlpack::Tensor& tensor, int first) {
  bool packed = true;
  int64_t stride = 1;
  for (int axis = tensor.rank - 1; axis >= first; --axis) {
    packed &= tensor.shape[axis] == 1 || tensor.strides[axis] == stride;
    stride *= tensor.shape[axis];
  }
  return packed || stride == 0;
}

void connect_to_torch(int32_t device_type) {
  py::object tensor = py::module_::import("torch").attr("Tensor");
  exchange = tensor.attr("__dlpack_c_exchange_api__").cast<py::capsule>().get_pointer<dlpack::Exchange>();
  if (exchange->version.major != 1) throw py::import_error("gbd needs a torch that speaks DLPack 1.x");
  tensor_class = reinterpret_cast<PyTypeObject*>(tensor.release().ptr());
  current_cuda_device = py::object(py::module_::import("torch.cuda").attr("current_device")).release();
  module_device_type = device_type;
}

py::object to_python(OwnedTensor tensor) {
  void* object = nullptr;
  if (exchange->to_object(tensor.release(), &object) != 0) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(static_cast<PyObject*>(object));
}

Call::Call(py::handle tensor) : device_(borrow(tensor, "the first argument").device) {
  require(device_.type == module_device_type, "the tensor is on a device that this back end cannot read");
  if (device_.type == dlpack::kCpu) {
    adopt_thread_count();
    return;
  }
  if (exchange->current_stream(device_.type, device_.index, &stream_) != 0) throw py::error_already_set();
  if (current_cuda_device().cast<int32_t>() == device_.index) return;
  // Through torch, which switches back without creating a context on a device that was never used.
  device_guard_ = py::module_::import("torch.cuda").attr("device")(device_.index);
  device_guard_.attr("__enter__")();
}

Call::~Call() {
  try {
    if (device_guard_) device_guard_.attr("__exit__")(py::none(), py::none(), py::none());
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("restoring the CUDA device");
  }
}

dlpack::Tensor Call::borrow(py::handle tensor, const char* name) {
  if (!PyObject_TypeCheck(tensor.ptr(), tensor_class)) {
    throw py::type_error(std::string(name) + " must be a torch tensor");
  }
  dlpack::Tensor view;
  if (exchange->borrow(tensor.ptr(), &view) != 0) throw py::error_already_set();
  view.data = static_cast<char*>(view.data) + view.byte_offset;
  return view;
}

dlpack::Tensor Call::checked(py::handle tensor, const char* name, dlpack::Type type, int rank) const {
  const dlpack::Tensor view = borrow(tensor, name);
  if (view.type != type) throw py::type_error(std::string(name) + " must hold " + type_name(type));
  if (view.rank != rank) throw py::value_error(std::string(name) + " must be " + std::to_string(rank) + "-D");
  if (!is_contiguous(view)) throw py::value_error(std::string(name) + " must be contiguous");
  if (view.device != device_) {
    throw py::value_error(std::string(name) + " must be on the same device as the other arguments");
  }
  return view;
}

Csr Call::csr(py::handle offsets, py::handle indices) const {
  const auto starts = span<const int64_t>(offsets, "offsets");
  const auto entries = span<const int32_t>(indices, "indices");
  require(starts.size > 0, "offsets must not be empty");
  return {starts.data, entries.data, starts.size - 1, entries.size};
}

OwnedTensor Call::allocate(dlpack::Type type, int64_t* shape, int rank) const {
  if (device_.type == dlpack::kCpu) {
    OwnedTensor tensor(allocate_on_host(type, shape, rank));
    return tensor ? std::move(tensor) : throw std::bad_alloc();
  }
  dlpack::Tensor prototype{nullptr, device_, rank, type, shape, nullptr, 0};
  dlpack::ManagedTensor* tensor = nullptr;
  std::string error;
  const auto keep = [](void* text, const char*, const char* what) {
    *static_cast<std::string*>(text) = what;
  };
  if (exchange->allocate(&prototype, &tensor, &error, keep) != 0) {
    const py::gil_scoped_acquire locked;
    py::set_error(PyExc_MemoryError, error.substr(0, error.find('\n')).c_str());
    throw py::error_already_set();
  }
  return OwnedTensor(tensor);
}

void* Call::scratch_bytes(int64_t bytes) {
  return scratch_.emplace_back(allocate(type_of<uint8_t>(), &bytes, 1))->tensor.data;
}

}  // namespace gbd::bindings
