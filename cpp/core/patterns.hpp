// What the graph audit asks of each edge's surroundings, and its search for a pattern. Host only.
#pragma once

#include "core/graphs.hpp"

namespace gbd {

// Both limits keep the cost of an edge bounded. The row of a node with more entries counts as empty.
constexpr int kHubEntries = 64;
constexpr int kDetourNodes = 48;

// For an edge (u, v), "common" nodes are neighbours of both ends, and an end's "own" nodes of it alone.
struct EdgeContext {
  int32_t common;
  int32_t among_common;    // links between common nodes
  int32_t leaving_common;  // links from common nodes to nodes that are no neighbours of u or v
  int32_t aloof_common;    // common nodes with no link to an own node
  struct End {
    int32_t degree;  // a hub's too, and without a self-loop
    int32_t among_own;
    int32_t to_common;
    int32_t across;  // links to the other end's own nodes
    int32_t leaving;
    int32_t aloof;  // own nodes with no link to a common node or across
    // A breadth-first search from the own nodes for those of the other end, around u, v and common nodes.
    // It stops at a level that finds one, or that brings it to kDetourNodes.
    int32_t levels;
    int32_t reached;
    int32_t found;
  } ends[2];
};
constexpr int kContextWidth = sizeof(EdgeContext) / sizeof(int32_t);

constexpr int kLongestRun = 64;

// `ends` is [2, pairs], with no self-loop. The pairs come in runs as long as `absent`, and each run is
// surveyed as if those of its pairs that `absent` marks were not linked.
void edge_contexts(const Csr& adjacency, Matrix<const int64_t> ends, Span<const bool> absent,
                   Matrix<int32_t> out);

constexpr int kMostPatternNodes = 8;

struct PatternSearch {
  Matrix<const bool> pattern;  // every node but the first has an earlier neighbour
  Span<const float> weights;   // one for each entry, the same in both directions
  float extra_edge_cost;
  int64_t steps_per_entry;  // a graph's search gives up after this many steps for each entry
};

// For each graph, the `scores.cols` sets of nodes on which the pattern scores highest, best first. A score is
// the weights of the pattern's edges, less the cost of other edges among its nodes. Only scores above 0
// count; the places left over get 0 and -1. `nodes` has a row for each score.
void match_pattern(const PackedGraphs& graphs, const PatternSearch& search, Matrix<float> scores,
                   Matrix<int64_t> nodes);

}  // namespace gbd
