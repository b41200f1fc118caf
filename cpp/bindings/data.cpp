#include "core/data.hpp"

#include <algorithm>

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

}  // namespace

void bind_data(py::module_& module) {
  module.def("merge_edges", merge_edges, "edge_index"_a, "nodes"_a, "trace"_a);
  module.def("find_names", find_names_into, "positions"_a, "names"_a, "queries"_a);
}

}  // namespace gbd::bindings
