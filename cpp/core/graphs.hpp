// Undirected graphs in CSR. Rows are sorted, symmetric and without repeats; a self-loop is stored once.
#pragma once

#include "core/views.hpp"

namespace gbd {

// Graph g owns the rows from node_offsets[g] up to node_offsets[g + 1], and no edge leaves it.
struct PackedGraphs {
  const int64_t* node_offsets;
  int64_t count;
  Csr adjacency;

  GBD_SHARED int32_t first_node(int64_t graph) const { return static_cast<int32_t>(node_offsets[graph]); }
  GBD_SHARED int32_t size(int64_t graph) const { return first_node(graph + 1) - first_node(graph); }
};

// The first position from begin up to end whose value is at least `value`, or end.
template <class T>
GBD_SHARED int64_t first_at_least(const T* sorted, int64_t begin, int64_t end, T value) {
  int64_t count = end - begin;
  for (; count > 1; count -= count / 2) begin += sorted[begin + count / 2 - 1] < value ? count / 2 : 0;
  return begin + (count == 1 && sorted[begin] < value);
}

GBD_SHARED int32_t row_of_entry(const Csr& adjacency, int64_t entry) {
  return static_cast<int32_t>(first_at_least(adjacency.offsets, 0, adjacency.rows, entry + 1) - 1);
}

// Where `column` stands in `row`, or would stand.
GBD_SHARED int64_t find_entry(const Csr& adjacency, int32_t row, int32_t column) {
  return first_at_least(adjacency.indices, adjacency.offsets[row], adjacency.offsets[row + 1], column);
}

// A self-loop does not count.
GBD_SHARED int32_t degree(const Csr& adjacency, int32_t node) {
  const int64_t end = adjacency.offsets[node + 1], at = find_entry(adjacency, node, node);
  return static_cast<int32_t>(end - adjacency.offsets[node]) - (at < end && adjacency.indices[at] == node);
}

}  // namespace gbd
