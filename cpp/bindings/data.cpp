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

// The buffers of an Arrow string array, which Arrow has made and so are trusted.
Strings strings_of(py::handle array) {
  require(py::str(array.attr("type")).equal(py::str("string")), "names and queries must be Arrow strings");
  const py::list buffers = array.attr("buffers")();
  const auto count = static_cast<int64_t>(py::len(array));
  if (count == 0) return {};
  const auto address = [&](int buffer) { return buffers[buffer].attr("address").cast<uintptr_t>(); };
  return {reinterpret_cast<const int32_t*>(address(1)) + array.attr("offset").cast<int64_t>(),
          reinterpret_cast<const unsigned char*>(address(2)), count, buffers[2].attr("size").cast<int64_t>()};
}

void find_names_into(py::handle positions, py::handle names, const py::list& queries) {
  Call call(positions);
  const auto out = call.span<int32_t>(positions, "positions");
  const Strings known = strings_of(names);
  std::vector<Strings> chunks;
  int64_t count = 0;
  for (py::handle chunk : queries) count += chunks.emplace_back(strings_of(chunk)).count;
  require(out.size == count, "positions must have one entry for each query");
  call.run([&] { find_names(call, known, chunks, out.data); });
}

bool fits(const dlpack::Tensor& part, const dlpack::Tensor& lead, int axis) {
  if (part.device.type != dlpack::kCpu || part.type != lead.type || part.rank != lead.rank) return false;
  if (part.rank <= axis || part.rank > kMostAxes || part.type.bits % 8 || part.type.lanes != 1) return false;
  for (int other = 0; other < part.rank; ++other) {
    if (other != axis && part.shape[other] != lead.shape[other]) return false;
  }
  return is_contiguous(part, axis);
}

// Empty unless all parts are plain, dense tensors that can be joined by copying runs of bytes.
std::vector<dlpack::Tensor> joinable(const py::list& parts, int axis) {
  const py::object plain = py::module_::import("torch").attr("Tensor");
  std::vector<dlpack::Tensor> views;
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
  const std::vector<dlpack::Tensor> views = joinable(parts, axis);
  if (views.empty()) return py::none();
  const dlpack::Tensor& lead = views.front();
  std::vector<int64_t> shape(lead.shape, lead.shape + lead.rank);
  py::list lengths(views.size());
  shape[axis] = 0;
  for (size_t at = 0; at < views.size(); ++at) {
    lengths[at] = views[at].shape[axis];
    shape[axis] += views[at].shape[axis];
  }
  OwnedTensor joined(allocate_on_host(lead.type, shape.data(), lead.rank));
  if (!joined) throw std::bad_alloc();

  const int64_t item = lead.type.bits / 8, rows = axis == 0 || shape[1] == 0 ? 1 : shape[0];
  int64_t slice = item, total = 0;
  for (int inner = axis + 1; inner < lead.rank; ++inner) slice *= shape[inner];
  std::vector<Piece> pieces;
  for (int64_t row = 0; row < rows; ++row) {
    for (const dlpack::Tensor& view : views) {
      const int64_t bytes = view.shape[axis] * slice;
      const char* from = static_cast<const char*>(view.data);
      if (bytes) pieces.push_back({from + row * view.strides[0] * item, bytes, total += bytes});
    }
  }
  Call(parts[0]).run([&] { copy_pieces(pieces, total, static_cast<char*>(joined->tensor.data)); });
  return py::make_tuple(to_python(std::move(joined)), lengths);
}

}  // namespace

void bind_data(py::module_& module) {
  module.def("merge_edges", merge_edges, "edge_index"_a, "nodes"_a, "trace"_a);
  module.def("concatenate", concatenate, "parts"_a, "axis"_a);
  module.def("find_names", find_names_into, "positions"_a, "names"_a, "queries"_a);
}

}  // namespace gbd::bindings
