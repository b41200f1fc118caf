#include "bindings/tensor.hpp"

#include <utility>

#include "bindings/host_memory.hpp"

namespace gbd::bindings {
namespace {

const DLPackExchangeAPI* exchange = nullptr;
PyTypeObject* tensor_class = nullptr;
py::handle current_cuda_device;
DLDeviceType module_device_type = kDLCPU;

std::string type_name(DLDataType type) {
  if (type.code == kDLBool) return "bool";
  const char* kind = type.code == kDLFloat ? "float" : type.code == kDLInt ? "int" : "uint";
  return kind + std::to_string(type.bits);
}

// OpenMP's thread count belongs to the calling thread, and torch gives a new one its own only when asked.
void adopt_thread_count() {
  thread_local bool adopted = false;
  if (!std::exchange(adopted, true)) py::module_::import("torch").attr("get_num_threads")();
}

}  // namespace

bool is_contiguous(const DLTensor& tensor, int first) {
  bool packed = true;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= first; --axis) {
    packed &= tensor.shape[axis] == 1 || tensor.strides[axis] == stride;
    stride *= tensor.shape[axis];
  }
  return packed || stride == 0;
}

void connect_to_torch(DLDeviceType device_type) {
  py::object tensor = py::module_::import("torch").attr("Tensor");
  exchange = tensor.attr("__dlpack_c_exchange_api__").cast<py::capsule>().get_pointer<DLPackExchangeAPI>();
  if (exchange->header.version.major != DLPACK_MAJOR_VERSION)
    throw py::import_error("gbd needs a torch that speaks DLPack 1.x");
  tensor_class = reinterpret_cast<PyTypeObject*>(tensor.release().ptr());
  current_cuda_device = py::object(py::module_::import("torch.cuda").attr("current_device")).release();
  module_device_type = device_type;
}

py::object to_python(OwnedTensor tensor) {
  void* object = nullptr;
  if (exchange->managed_tensor_to_py_object_no_sync(tensor.release(), &object) != 0)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(static_cast<PyObject*>(object));
}

Call::Call(py::handle tensor) : device_(borrow(tensor, "the first argument").device) {
  require(device_.device_type == module_device_type,
          "the tensor is on a device that this back end cannot read");
  if (device_.device_type == kDLCPU) {
    adopt_thread_count();
    return;
  }
  if (exchange->current_work_stream(device_.device_type, device_.device_id, &stream_) != 0)
    throw py::error_already_set();
  if (current_cuda_device().cast<int32_t>() == device_.device_id) return;
  // Through torch, which switches back without creating a context on a device that was never used.
  device_guard_ = py::module_::import("torch.cuda").attr("device")(device_.device_id);
  device_guard_.attr("__enter__")();
}

Call::~Call() {
  try {
    if (device_guard_) device_guard_.attr("__exit__")(py::none(), py::none(), py::none());
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("restoring the CUDA device");
  }
}

DLTensor Call::borrow(py::handle tensor, const char* name) {
  if (!PyObject_TypeCheck(tensor.ptr(), tensor_class)) {
    throw py::type_error(std::string(name) + " must be a torch tensor");
  }
  DLTensor view;
  if (exchange->dltensor_from_py_object_no_sync(tensor.ptr(), &view) != 0) throw py::error_already_set();
  view.data = static_cast<char*>(view.data) + view.byte_offset;
  return view;
}

DLTensor Call::checked(py::handle tensor, const char* name, DLDataType type, int rank) const {
  const DLTensor view = borrow(tensor, name);
  if (view.dtype != type) throw py::type_error(std::string(name) + " must hold " + type_name(type));
  if (view.ndim != rank) throw py::value_error(std::string(name) + " must be " + std::to_string(rank) + "-D");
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

OwnedTensor Call::allocate(DLDataType type, int64_t* shape, int rank) const {
  if (device_.device_type == kDLCPU) {
    OwnedTensor tensor(allocate_on_host(type, shape, rank));
    return tensor ? std::move(tensor) : throw std::bad_alloc();
  }
  DLTensor prototype{nullptr, device_, rank, type, shape, nullptr, 0};
  DLManagedTensorVersioned* tensor = nullptr;
  std::string error;
  const auto keep = [](void* text, const char*, const char* what) {
    *static_cast<std::string*>(text) = what;
  };
  if (exchange->managed_tensor_allocator(&prototype, &tensor, &error, keep) != 0) {
    const py::gil_scoped_acquire locked;
    py::set_error(PyExc_MemoryError, error.substr(0, error.find('\n')).c_str());
    throw py::error_already_set();
  }
  return OwnedTensor(tensor);
}

void* Call::scratch_bytes(int64_t bytes) {
  return scratch_.emplace_back(allocate(type_of<uint8_t>(), &bytes, 1))->dl_tensor.data;
}

}  // namespace gbd::bindings
