// Placement on the CPU. Graphs are independent, so threads share them out.
//
// A graph of up to 64 nodes is searched in bit sets, a level a step. A larger one keeps each node's distance
// to the chosen set, and a new choice visits only the nodes that it brings nearer.
#include "core/placement.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "cpu/parallel.hpp"
#include "cpu/simd.hpp"

namespace gbd {
namespace {

using NodeSets = NodeSet __attribute__((vector_size(4 * cpu::kLanes)));
constexpr int kSetLanes = sizeof(NodeSets) / sizeof(NodeSet);

class SmallGraph {
 public:
  // Rows have no repeats, so a row's set is the difference of two running sums. That spares a loop of
  // unpredictable length for each node.
  SmallGraph(const Csr& adjacency, int32_t first, int size) : size_(size) {
    const int64_t* offsets = adjacency.offsets + first;
    const int32_t* neighbors = adjacency.indices + offsets[0];
    const int64_t entries = offsets[size] - offsets[0];
    NodeSet running[kNodeSetSize * kNodeSetSize + 1], sum = 0;
    running[0] = 0;
    for (int64_t at = 0; at < entries; ++at) running[at + 1] = sum += only(neighbors[at] - first);
    for (int node = 0; node < size; ++node) {
      rows_[node] =
          (running[offsets[node + 1] - offsets[0]] - running[offsets[node] - offsets[0]]) & ~only(node);
    }
    std::fill_n(rows_ + size, kSetLanes, 0);
  }

  int first_by_degree(const RandomStream& stream) const {
    int lowest = kNodeSetSize;
    for (int node = 0; node < size_; ++node) lowest = std::min(lowest, std::popcount(rows_[node]));
    NodeSet candidates = 0;
    for (int node = 0; node < size_; ++node)
      candidates |= NodeSet{std::popcount(rows_[node]) == lowest} << node;
    uint64_t best = kNoRank;
    for (; candidates; candidates &= candidates - 1) {
      best = std::min(best,
                      rank_key(stream, lowest_node(candidates), 0) * kNodeSetSize + lowest_node(candidates));
    }
    return static_cast<int>(best % kNodeSetSize);
  }

  NodeSet operator()(NodeSet nodes) const {
    NodeSet adjacent = 0;
#ifdef __AVX512F__
    const __m512i wanted = _mm512_set1_epi64(nodes);
    for (int node = 0; node < size_; node += kSetLanes) {
      adjacent |= NodeSet{_mm512_test_epi64_mask(_mm512_loadu_si512(rows_ + node), wanted)} << node;
    }
#else
    for (; nodes; nodes &= nodes - 1) adjacent |= rows_[lowest_node(nodes)];
#endif
    return adjacent;
  }

 private:
  int size_;
  alignas(64) NodeSet rows_[kNodeSetSize + kSetLanes];
};

int32_t first_by_degree(const Csr& adjacency, int32_t first, int32_t size, const RandomStream& stream) {
  uint64_t best_key = kNoRank;
  int32_t best = 0;
  for (int32_t node = 0; node < size; ++node) {
    const int64_t stored = adjacency.offsets[first + node + 1] - adjacency.offsets[first + node];
    if (stored - 1 > static_cast<int64_t>(best_key >> 32)) continue;  // too high even with a self-loop
    const uint64_t key = rank_key(stream, node, degree(adjacency, first + node));
    if (key < best_key) best_key = key, best = node;
  }
  return best;
}

class Distances {
 public:
  void reset(int32_t size) {
    distance_.assign(size, kUnreached);
    queue_.resize(static_cast<size_t>(size) + 1);
  }

  // A level's rows are first copied end to end, a batch at a time. The loop that visits them then has no
  // branch on a row's length, and its loads are known early enough to be fetched together.
  void add_source(const Csr& adjacency, int32_t first, int32_t source) {
    constexpr int64_t kBatch = 256, kShortRow = 16;
    const int64_t* offsets = adjacency.offsets + first;
    const int32_t* queue = queue_.data();
    int32_t batch[kBatch + kShortRow];
    distance_[source] = 0, queue_[0] = source, tail_ = 1;
    uint32_t next = 1;
    for (int64_t head = 0, level_end = 1; head < level_end;) {
      int64_t count = 0;
      for (; head < level_end && count < kBatch; ++head) {
        if (head + 2 * kAhead < level_end) {
          __builtin_prefetch(offsets + queue[head + 2 * kAhead]);
          __builtin_prefetch(adjacency.indices + offsets[queue[head + kAhead]]);
        }
        const int64_t begin = offsets[queue[head]], length = offsets[queue[head] + 1] - begin;
        if (length > kShortRow || begin + kShortRow > adjacency.entries) {
          visit(adjacency.indices + begin, length, first, next);
          continue;
        }
        std::memcpy(batch + count, adjacency.indices + begin, sizeof(int32_t) * kShortRow);
        count += length;
      }
      visit(batch, count, first, next);
      if (head == level_end) level_end = tail_, ++next;
    }
  }

  int32_t farthest() const {
    uint32_t most = 0;
    for (const uint32_t distance : distance_) most = std::max(most, distance);
    return static_cast<int32_t>(std::find(distance_.begin(), distance_.end(), most) - distance_.begin());
  }

 private:
  static constexpr int64_t kAhead = 16;
  static constexpr size_t kCachedNodes = 8192;

  void visit(const int32_t* nodes, int64_t count, int32_t first, uint32_t next) {
    uint32_t* distance = distance_.data();
    int32_t* tail = queue_.data() + tail_;
    if (distance_.size() > kCachedNodes) {
      for (int64_t i = 0; i < count; ++i) __builtin_prefetch(distance + (nodes[i] - first));
    }
    for (int64_t i = 0; i < count; ++i) {
      const int32_t node = nodes[i] - first;
      const uint32_t known = distance[node];
      *tail = node;  // no branch: it counts only if the tail moves past it
      tail += next < known;
      distance[node] = std::min(known, next);
    }
    tail_ = tail - queue_.data();
  }

  std::vector<uint32_t> distance_;
  std::vector<int32_t> queue_;
  int64_t tail_ = 0;
};

// Calls place(graph, its row of `chosen`, how many it must fill, workspace) for each graph that has a node.
template <class Workspace, class Place>
void place_all(const PackedGraphs& graphs, Matrix<int64_t> chosen, const Place& place) {
  constexpr int64_t kNodesPerPiece = 2048;
  const int64_t grain = kNodesPerPiece * graphs.count / (graphs.adjacency.rows + 1);
  cpu::parallel_for(graphs.count, grain, [&](int64_t begin, int64_t end) {
    Workspace workspace;
    for (int64_t graph = begin; graph < end; ++graph) {
      const int64_t count = std::min<int64_t>(chosen.cols, graphs.size(graph));
      std::fill(chosen.row(graph) + count, chosen.row(graph + 1), -1);
      if (count > 0) place(graph, chosen.row(graph), count, workspace);
    }
  });
}

}  // namespace

void farthest_points(Context&, const PackedGraphs& graphs, Span<const int64_t> start, uint64_t seed,
                     Matrix<int64_t> chosen) {
  place_all<Distances>(
      graphs, chosen, [&](int64_t graph, int64_t* nodes, int64_t count, Distances& distances) {
        const RandomStream stream(seed, graph);
        const int32_t first = graphs.first_node(graph), size = graphs.size(graph);
        if (size <= kNodeSetSize) {
          const SmallGraph small(graphs.adjacency, first, size);
          nodes[0] = start.data ? start[graph] : small.first_by_degree(stream);
          NodeSet sources = 0;
          for (int64_t i = 1; i < count; ++i)
            nodes[i] = farthest_node(size, sources |= only(nodes[i - 1]), small);
          return;
        }
        nodes[0] = start.data ? start[graph] : first_by_degree(graphs.adjacency, first, size, stream);
        distances.reset(size);
        for (int64_t i = 1; i < count; ++i) {
          distances.add_source(graphs.adjacency, first, nodes[i - 1]);
          nodes[i] = distances.farthest();
        }
      });
}

void ranked_nodes(Context&, const PackedGraphs& graphs, bool by_degree, uint64_t seed,
                  Matrix<int64_t> chosen) {
  using Keys = std::vector<uint64_t>;
  place_all<Keys>(graphs, chosen, [&](int64_t graph, int64_t* nodes, int64_t count, Keys& keys) {
    const RandomStream stream(seed, graph);
    const int32_t first = graphs.first_node(graph), size = graphs.size(graph);
    keys.resize(size);
    for (int32_t node = 0; node < size; ++node) {
      keys[node] = rank_key(stream, node, by_degree ? degree(graphs.adjacency, first + node) : 0);
    }
    for (int64_t i = 0; i < count; ++i) {
      uint64_t lowest = kNoRank;
      int32_t best = 0;
      for (int32_t node = 0; node < size; ++node) {
        best = keys[node] < lowest ? node : best;
        lowest = std::min(lowest, keys[node]);
      }
      nodes[i] = best;
      keys[best] = kNoRank;
    }
  });
}

}  // namespace gbd
