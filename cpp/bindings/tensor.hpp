// How torch tensors cross into kernels and back, without a copy and without linking libtorch.
//
//   Call call(x);
//   auto rows = call.matrix<const float>(x, "x");
//   auto result = call.empty<float>(rows.rows);
//   call.run([&] { row_std(call, rows, result.span()); });
//   return result.release();
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "core/views.hpp"
#include "third_party/dlpack/dlpack.h"

namespace gbd::bindings {

namespace py = pybind11;
using namespace py::literals;

// Raises ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

inline bool operator==(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

inline bool operator==(DLDevice a, DLDevice b) {
  return a.device_type == b.device_type && a.device_id == b.device_id;
}

template <class T>
constexpr DLDataType type_of() {
  const uint8_t code = std::is_same_v<std::remove_const_t<T>, bool> ? kDLBool
                       : std::is_floating_point_v<T>                ? kDLFloat
                       : std::is_signed_v<T>                        ? kDLInt
                                                                    : kDLUInt;
  return {code, 8 * sizeof(T), 1};
}

struct ReleaseTensor {
  void operator()(DLManagedTensorVersioned* tensor) const { tensor->deleter(tensor); }
};
using OwnedTensor = std::unique_ptr<DLManagedTensorVersioned, ReleaseTensor>;

py::object to_python(OwnedTensor tensor);

// Whether the axes from `first` on lie in row-major order without gaps.
bool is_contiguous(const DLTensor& tensor, int first = 0);

// A new tensor that a kernel fills.
template <class T>
class Output {
 public:
  Output() = default;
  explicit Output(OwnedTensor tensor) : owned_(std::move(tensor)) {}

  T* data() const { return owned_ ? static_cast<T*>(owned_->dl_tensor.data) : nullptr; }
  Span<T> span() const { return {data(), extent(0)}; }
  Matrix<T> matrix() const { return {data(), extent(0), extent(1)}; }
  // The torch tensor, or None if nothing was allocated. Needs the GIL.
  py::object release() { return owned_ ? to_python(std::move(owned_)) : py::none(); }

 private:
  int64_t extent(int axis) const { return owned_ ? owned_->dl_tensor.shape[axis] : 0; }
  OwnedTensor owned_;
};

// One call from Python. Every tensor in it must be on the device of the one it was made from.
class Call final : public Context {
 public:
  explicit Call(py::handle tensor);
  ~Call();

  // Views check type, rank, contiguity and device, and name the argument. None gives an empty view.
  template <class T>
  Span<T> span(py::handle tensor, const char* name) const {
    if (tensor.is_none()) return {};
    const DLTensor view = checked(tensor, name, type_of<T>(), 1);
    return {static_cast<T*>(view.data), view.shape[0]};
  }

  template <class T>
  Matrix<T> matrix(py::handle tensor, const char* name) const {
    if (tensor.is_none()) return {};
    const DLTensor view = checked(tensor, name, type_of<T>(), 2);
    return {static_cast<T*>(view.data), view.shape[0], view.shape[1]};
  }

  // The values inside are trusted: they come from a container or from another kernel.
  Csr csr(py::handle offsets, py::handle indices) const;

  template <class T>
  static bool holds(py::handle tensor) {
    return borrow(tensor, "tensor").dtype == type_of<T>();
  }

  // An uninitialised tensor on the call's device. Does not need the GIL.
  template <class T, class... Extents>
  Output<T> empty(Extents... extents) const {
    int64_t shape[] = {static_cast<int64_t>(extents)...};
    return Output<T>(allocate(type_of<T>(), shape, sizeof...(Extents)));
  }

  template <class T>
  Output<T> scalar() const {
    int64_t unused = 0;
    return Output<T>(allocate(type_of<T>(), &unused, 0));
  }

  // Runs kernels with the GIL released.
  template <class Kernels>
  auto run(const Kernels& kernels) const {
    const py::gil_scoped_release unlocked;
    return kernels();
  }

  void* stream() const override { return stream_; }

  // A view with no check of type, shape or device.
  static DLTensor borrow(py::handle tensor, const char* name);

 private:
  DLTensor checked(py::handle tensor, const char* name, DLDataType type, int rank) const;
  OwnedTensor allocate(DLDataType type, int64_t* shape, int rank) const;
  void* scratch_bytes(int64_t bytes) override;

  DLDevice device_;
  void* stream_ = nullptr;
  py::object device_guard_;
  std::vector<OwnedTensor> scratch_;
};

// Finds torch's exchange table. `device_type` is the kind of memory that this module's kernels read.
void connect_to_torch(DLDeviceType device_type);

}  // namespace gbd::bindings
