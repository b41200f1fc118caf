#include "core/data.hpp"

#include <algorithm>

#include "bindings/host_memory.hpp"
#include "bindings/tensor.hpp"

namespace gbd::bindings {
namespace {

py::tuple merge_edges(py::handle edge_index, int64_t nodes, bool trace) {
  Call call(edge_index);
  const auto ends = call.matrix<const int32_t>(edge_index, "edge_index");
  require(ends.rows == 2 && ends.cols <= INT32_MAX, "edge_index must have shape [2, edges]");
  require(nodes >= 0 && nodes < INT32_MAX, "nodes is out of range");
  const Pairs pairs{ends.row(0), ends.row(1), ends.cols};
  auto offsets = call.empty<int64_t>(nodes + 1);
  Output<int32_t> neighbors;
  Output<int64_t> source;
  int64_t one_way = 0;
  call.run([&] {
    if (index_sorted_pairs(call, pairs, offsets.span())) {
      neighbors = call.empty<int32_t>(pairs.count);
      std::copy_n(pairs.to, pairs.count, neighbors.data());
      return;
    }
    const SortedEntries entries = sort_entries(call, pairs, trace, offsets.span());
    neighbors = call.empty<int32_t>(offsets.data()[nodes]);
    if (trace) source = call.empty<int64_t>(offsets.data()[nodes]);
    write_entries(entries, neighbors.data(), source.data());
    one_way = entries.one_way;
  });
  return py::make_tuple(offsets.release(), neighbors.release(), source.release(), one_way);
}

bool fits(const DLTensor& part, const DLTensor& lead, int axis) {
  if (part.device.device_type != kDLCPU || part.dtype != lead.dtype || part.ndim != lead.ndim) return false;
  if (part.ndim <= axis || part.ndim > kMostAxes || part.dtype.bits % 8 || part.dtype.lanes != 1)
    return false;
  for (int other = 0; other < part.ndim; ++other) {
    if (other != axis && part.shape[other] != lead.shape[other]) return false;
  }
  return is_contiguous(part, axis);
}

// Empty unless all parts are plain, dense tensors that can be joined by copying runs of bytes.
std::vector<DLTensor> joinable(const py::list& parts, int axis) {
  const py::object plain = py::module_::import("torch").attr("Tensor");
  std::vector<DLTensor> views;
  views.reserve(parts.size());
  try {
    for (py::handle part : parts) {
      if (!py::type::handle_of(part).is(plain)) return {};
      views.push_back(Call::borrow(part, "part"));
      if (!fits(views.back(), views.front(), axis)) return {};
    }
  } catch (const py::error_already_set&) {  // DLPack has no form for it, as for a sparse tensor
    return {};
  }
  return views;
}

py::object concatenate(const py::list& parts, int axis) {
  require(axis == 0 || axis == 1, "axis must be 0 or 1");
  const std::vector<DLTensor> views = joinable(parts, axis);
  if (views.empty()) return py::none();
  const DLTensor& lead = views.front();
  std::vector<int64_t> shape(lead.shape, lead.shape + lead.ndim);
  py::list lengths(views.size());
  shape[axis] = 0;
  for (size_t at = 0; at < views.size(); ++at) {
    lengths[at] = views[at].shape[axis];
    shape[axis] += views[at].shape[axis];
  }
  OwnedTensor joined(allocate_on_host(lead.dtype, shape.data(), lead.ndim));
  if (!joined) throw std::bad_alloc();

  const int64_t item = lead.dtype.bits / 8, rows = axis == 0 || shape[1] == 0 ? 1 : shape[0];
  int64_t slice = item, total = 0;
  for (int inner = axis + 1; inner < lead.ndim; ++inner) slice *= shape[inner];
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < rows; ++row) {
    for (const DLTensor& view : views) {
      const int64_t bytes = view.shape[axis] * slice;
      const char* from = static_cast<const char*>(view.data);
      if (bytes) pieces.push_back({from + row * view.strides[0] * item, bytes, total += bytes});
    }
  }
  Call(parts[0]).run([&] { copy_pieces(pieces, total, static_cast<char*>(joined->dl_tensor.data)); });
  return py::make_tuple(to_python(std::move(joined)), lengths);
}

}  // namespace

void bind_data(py::module_& module) {
  module.def("merge_edges", merge_edges, "edge_index"_a, "nodes"_a, "trace"_a);
  module.def("concatenate", concatenate, "parts"_a, "axis"_a);
}

}  // namespace gbd::bindings
