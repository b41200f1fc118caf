// Choosing k nodes of each graph. Results are local ids, and -1 once a graph has no node left.
#pragma once

#include "core/graphs.hpp"
#include "core/random.hpp"

namespace gbd {

// Starts at start[graph], or without `start` at the node that ranks first by degree. Each further node is
// the farthest from those before it: unreachable nodes count as infinitely far, and the lowest id wins a tie.
void farthest_points(Context& context, const PackedGraphs& graphs, Span<const int64_t> start, uint64_t seed,
                     Matrix<int64_t> chosen);

// The nodes of lowest rank_key, lowest first. Unless `by_degree`, every degree counts as 0.
void ranked_nodes(Context& context, const PackedGraphs& graphs, bool by_degree, uint64_t seed,
                  Matrix<int64_t> chosen);

inline constexpr uint64_t kNoRank = ~uint64_t{0};
inline constexpr uint32_t kUnreached = ~uint32_t{0};

// Orders nodes by degree, then at random. Equal keys go by id.
GBD_SHARED uint64_t rank_key(const RandomStream& stream, int32_t node, int32_t degree) {
  return static_cast<uint64_t>(degree) << 32 | stream.bits(node) >> 32;
}

// The nodes of a graph that fits in one word, a bit each.
using NodeSet = uint64_t;
inline constexpr int kNodeSetSize = 64;

GBD_SHARED NodeSet only(int node) { return NodeSet{1} << node; }

GBD_SHARED int lowest_node(NodeSet nodes) {
#ifdef __CUDA_ARCH__
  return __ffsll(nodes) - 1;
#else
  return __builtin_ctzll(nodes);
#endif
}

// One breadth-first search from all of `sources`. neighbors_of(set) gives the nodes adjacent to a set.
template <class Neighbors>
GBD_SHARED int farthest_node(int size, NodeSet sources, const Neighbors& neighbors_of) {
  NodeSet unreached = ~NodeSet{0} >> (kNodeSetSize - size) & ~sources;
  for (NodeSet level = sources;;) {
    level = neighbors_of(level) & unreached;
    if (level == 0 || level == unreached) return lowest_node(unreached);
    unreached &= ~level;
  }
}

}  // namespace gbd
