// Cutting a batch of graphs out of their set's operator, into arrays whose lengths are known beforehand.
//
// The operator is block diagonal, and so is its transpose. A batch is some of the blocks, followed by empty
// rows and unused entries. Each place of the result is found on its own, so one launch cuts it all.
#pragma once

#include "core/graphs.hpp"
#include "core/layers.hpp"

namespace gbd {

// A sparse matrix that a kernel fills.
struct NewMatrix {
  Span<int64_t> offsets;
  Span<int32_t> indices;
  float* weights;

  GBD_SHARED void set(int64_t entry, int64_t column, float weight) const {
    indices[entry] = static_cast<int32_t>(column);
    weights[entry] = weight;
  }
};

struct PaddedCut {
  // The set. Each node has a row of `matrix`, and `parts` of its columns.
  SparseMatrix matrix;
  Csr transposed;
  const int32_t* places;  // in `matrix`, of each entry of `transposed`
  int64_t parts;

  // The batch: each graph's first node in the set, and the nodes and entries before it in the batch.
  // The last two end with the totals.
  int64_t graphs;
  const int64_t *first_nodes, *nodes_before, *entries_before;

  NewMatrix layer, layer_transposed, pooling, pooling_transposed;
  int32_t* layer_places;
  int32_t* nodes;  // for each row, its node in the set

  GBD_SHARED int64_t extent() const {
    const int64_t columns = layer_transposed.offsets.size, entries = layer.indices.size;
    const int64_t longest = columns > entries ? columns : entries;
    return longest > graphs ? longest : graphs + 1;
  }

  // Fills that place of every array that is long enough.
  GBD_SHARED void fill(int64_t at) const {
    if (at <= graphs) pooling.offsets[at] = nodes_before[at];
    if (at < layer.offsets.size) fill_node(at);
    if (at < layer.offsets.size) layer.offsets[at] = new_offset(matrix, 1, at);
    if (at < layer_transposed.offsets.size) layer_transposed.offsets[at] = new_offset(transposed, parts, at);
    if (at < layer.indices.size) fill_entry(at);
  }

 private:
  // `graphs` for a place in the padding.
  GBD_SHARED int64_t owner(const int64_t* before, int64_t place) const {
    return first_at_least(before, 0, graphs + 1, place + 1) - 1;
  }

  // What a node's number in the set is above that in the batch. The next is the same for an entry.
  GBD_SHARED int64_t node_shift(int64_t graph) const { return first_nodes[graph] - nodes_before[graph]; }
  GBD_SHARED int64_t entry_shift(int64_t graph) const {
    return matrix.offsets[first_nodes[graph]] - entries_before[graph];
  }

  GBD_SHARED int64_t new_offset(const Csr& old, int64_t rows_per_node, int64_t row) const {
    const int64_t graph = owner(nodes_before, row / rows_per_node);
    if (graph == graphs) return entries_before[graphs];
    return old.offsets[row + node_shift(graph) * rows_per_node] - entry_shift(graph);
  }

  // No graph pools a row of the padding, so none of those reaches a gradient.
  GBD_SHARED void fill_node(int64_t row) const {
    const int64_t graph = owner(nodes_before, row);
    const bool used = graph < graphs;
    pooling_transposed.offsets[row] = used ? row : nodes_before[graphs];
    if (row == pooling.indices.size) return;  // offsets have one place more than rows
    const float share = used ? 1.f / static_cast<float>(nodes_before[graph + 1] - nodes_before[graph]) : 0;
    nodes[row] = used ? static_cast<int32_t>(row + node_shift(graph)) : 0;
    pooling.set(row, row, share);
    pooling_transposed.set(row, used ? graph : 0, share);
  }

  GBD_SHARED void fill_entry(int64_t entry) const {
    const int64_t graph = owner(entries_before, entry);
    if (graph == graphs) {
      layer.set(entry, 0, 0);
      layer_transposed.set(entry, 0, 0);
      layer_places[entry] = 0;
      return;
    }
    const int64_t shift = entry_shift(graph), old = entry + shift;
    layer.set(entry, matrix.indices[old] - node_shift(graph) * parts, matrix.weights[old]);
    layer_transposed.set(entry, transposed.indices[old] - node_shift(graph), matrix.weights[places[old]]);
    layer_places[entry] = static_cast<int32_t>(places[old] - shift);
  }
};

void cut_padded(Context& context, const PaddedCut& cut);

}  // namespace gbd
