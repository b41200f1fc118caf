#include "core/patterns.hpp"

#include <algorithm>

#include "bindings/tensor.hpp"

namespace gbd::bindings {
namespace {

py::object call_edge_contexts(py::handle offsets, py::handle neighbors, py::handle edges, py::handle absent) {
  Call call(offsets);
  const Csr adjacency = call.csr(offsets, neighbors);
  const auto ends = call.matrix<const int64_t>(edges, "edges");
  require(ends.rows == 2, "edges must have shape [2, edges]");
  const auto is_node = [&](int64_t node) { return node >= 0 && node < adjacency.rows; };
  require(std::all_of(ends.row(0), ends.row(2), is_node), "edges names a node that is not there");
  const auto run = call.span<const bool>(absent, "absent");
  require(run.size >= 1 && run.size <= kLongestRun && ends.cols % run.size == 0,
          "absent must have 1 to 64 values, and edges a multiple of that");
  auto contexts = call.empty<int32_t>(ends.cols, kContextWidth);
  call.run([&] { edge_contexts(adjacency, ends, run, contexts.matrix()); });
  return contexts.release();
}

py::tuple call_match_pattern(py::handle node_offsets, py::handle offsets, py::handle neighbors,
                             py::handle weights, py::handle pattern, float extra_edge_cost,
                             int64_t steps_per_entry, int64_t kept) {
  Call call(offsets);
  const auto starts = call.span<const int64_t>(node_offsets, "node_offsets");
  require(starts.size > 0, "node_offsets must not be empty");
  const PackedGraphs graphs{starts.data, starts.size - 1, call.csr(offsets, neighbors)};
  const PatternSearch search{call.matrix<const bool>(pattern, "pattern"),
                             call.span<const float>(weights, "weights"), extra_edge_cost, steps_per_entry};
  const int64_t size = search.pattern.rows;
  require(size == search.pattern.cols && size >= 2 && size <= kMostPatternNodes,
          "pattern must be square, with 2 to 8 nodes");
  for (int64_t node = 1; node < size; ++node)
    require(std::count(search.pattern.row(node), search.pattern.row(node) + node, true) > 0,
            "each node of pattern must have an earlier neighbour");
  require(search.weights.size == graphs.adjacency.entries, "weights must have one value for each entry");
  require(extra_edge_cost >= 0, "extra_edge_cost must not be negative");
  require(kept > 0, "kept must be positive");
  auto scores = call.empty<float>(graphs.count, kept);
  auto nodes = call.empty<int64_t>(graphs.count * kept, size);
  call.run([&] { match_pattern(graphs, search, scores.matrix(), nodes.matrix()); });
  return py::make_tuple(scores.release(), nodes.release());
}

}  // namespace

void bind_patterns(py::module_& module) {
  module.def("edge_contexts", call_edge_contexts);
  module.def("match_pattern", call_match_pattern);
}

}  // namespace gbd::bindings
