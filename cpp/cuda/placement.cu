// Placement on the GPU, by the size of the graph.
//
// Up to 64 nodes, a warp holds the adjacency as bit sets in registers, and a level of the search is a ballot.
// That kernel sorts the larger graphs into tiers, where a block takes a graph at a time. Its distances and
// queue are in shared memory, or for the last tier in global memory. The order in a queue depends on timing;
// distances, and so the results, do not.
#include "core/placement.hpp"
#include "cuda/team.cuh"

namespace gbd {
namespace gpu {

struct Placement {
  PackedGraphs graphs;
  const int64_t* start;
  uint64_t seed;
  Matrix<int64_t> chosen;
};

// A list of graphs for each tier. Two words a node must fit in the 48 KB that any block may have.
struct Tiers {
  static constexpr int kCount = 3, kMediumNodes = 512, kLargeNodes = 5888;
  Matrix<int64_t> graphs;
  unsigned long long* sizes;

  __device__ void add(int64_t graph, int32_t nodes) const {
    const int tier = (nodes > kMediumNodes) + (nodes > kLargeNodes);
    graphs.row(tier)[atomicAdd(sizes + tier, 1ull)] = graph;
  }
};

// A node with its key. The lower key is better, then the lower id.
struct Ranked {
  uint64_t key = kNoRank;
  int32_t node = INT32_MAX;

  __device__ bool operator<(Ranked other) const {
    return key < other.key || (key == other.key && node < other.node);
  }
  __device__ void keep_better(Ranked other) { *this = other < *this ? other : *this; }
};

__device__ inline Ranked best_in_warp(Ranked own) {
  const Team warp = Team::whole_warp();
  const uint64_t key = warp.min(own.key);
  return {key, warp.min(own.key == key ? own.node : INT32_MAX)};
}

__device__ inline Ranked best_in_block(Ranked own) {
  __shared__ uint64_t keys[kWarp];
  __shared__ int32_t nodes[kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  own = best_in_warp(own);
  if (lane == 0) keys[threadIdx.x / kWarp] = own.key, nodes[threadIdx.x / kWarp] = own.node;
  __syncthreads();
  own = lane < blockDim.x / kWarp ? Ranked{keys[lane], nodes[lane]} : Ranked{};
  __syncthreads();  // all have read before the next call writes
  return best_in_warp(own);
}

__device__ inline NodeSet neighbor_set(const Csr& adjacency, int32_t first, int node) {
  NodeSet set = 0;
  for (int64_t at = adjacency.offsets[first + node], end = adjacency.offsets[first + node + 1]; at < end;
       ++at) {
    set |= only(adjacency.indices[at] - first);
  }
  return set & ~only(node);
}

// Lane l stands for the nodes l and l + 32. Every branch around a ballot is the same for the whole warp.
__device__ inline void place_by_warp(const Placement& job, int64_t graph, int lane) {
  const int32_t first = job.graphs.first_node(graph), size = job.graphs.size(graph);
  const int upper = lane + kWarp;
  const NodeSet lower_row = lane < size ? neighbor_set(job.graphs.adjacency, first, lane) : 0;
  const NodeSet upper_row = upper < size ? neighbor_set(job.graphs.adjacency, first, upper) : 0;
  const auto neighbors_of = [&](NodeSet nodes) {
    return NodeSet{__ballot_sync(kWholeWarp, (upper_row & nodes) != 0)} << kWarp |
           __ballot_sync(kWholeWarp, (lower_row & nodes) != 0);
  };
  const RandomStream stream(job.seed, graph);
  Ranked own;
  if (lane < size) own = {rank_key(stream, lane, __popcll(lower_row)), lane};
  if (upper < size) own.keep_better({rank_key(stream, upper, __popcll(upper_row)), upper});
  int node = job.start ? static_cast<int>(job.start[graph]) : best_in_warp(own).node;

  NodeSet sources = 0;
  for (int i = 0; i < job.chosen.cols && i < size; ++i) {
    if (i > 0) node = farthest_node(size, sources |= only(node), neighbors_of);
    if (lane == 0) job.chosen.row(graph)[i] = node;
  }
}

// Lowers the distances that `source` improves. A level's threads all offer the same distance, so a node
// enters the queue once. Begins after a barrier, and ends with one.
__device__ inline void add_source(const Csr& adjacency, int32_t first, int32_t source, uint32_t* distance,
                                  int32_t* queue) {
  __shared__ int32_t tail;
  if (threadIdx.x == 0) distance[source] = 0, queue[0] = source, tail = 1;
  __syncthreads();
  int32_t begin = 0, end = 1;
  for (uint32_t next = 1; begin < end; ++next) {
    for (int64_t i = int64_t{begin} + threadIdx.x; i < end; i += blockDim.x) {
      const int32_t row = first + queue[i];
      for (int64_t at = adjacency.offsets[row], stop = adjacency.offsets[row + 1]; at < stop; ++at) {
        const int32_t neighbor = adjacency.indices[at] - first;
        if (atomicMin(distance + neighbor, next) > next) queue[atomicAdd(&tail, 1)] = neighbor;
      }
    }
    __syncthreads();
    begin = end;
    end = tail;
    __syncthreads();  // all have read the tail before it moves again
  }
}

__device__ inline void place_by_block(const Placement& job, int64_t graph, uint32_t* distance,
                                      int32_t* queue) {
  const int32_t first = job.graphs.first_node(graph), size = job.graphs.size(graph);
  const RandomStream stream(job.seed, graph);
  Ranked own;
  for (int64_t i = threadIdx.x; i < size; i += blockDim.x) {
    const auto node = static_cast<int32_t>(i);
    distance[node] = kUnreached;
    own.keep_better({rank_key(stream, node, degree(job.graphs.adjacency, first + node)), node});
  }
  int32_t node = best_in_block(own).node;
  if (job.start) node = static_cast<int32_t>(job.start[graph]);

  for (int i = 0; i < job.chosen.cols && i < size; ++i) {
    if (i > 0) {
      add_source(job.graphs.adjacency, first, node, distance, queue);
      own = {};
      for (int64_t v = threadIdx.x; v < size; v += blockDim.x) {
        own.keep_better({kUnreached - distance[v], static_cast<int32_t>(v)});
      }
      node = best_in_block(own).node;
    }
    if (threadIdx.x == 0) job.chosen.row(graph)[i] = node;
  }
}

template <int Threads, int Nodes>
__global__ void __launch_bounds__(Threads) place_in_shared_memory(Placement job, Tiers tiers, int tier) {
  __shared__ uint32_t distance[Nodes];
  __shared__ int32_t queue[Nodes];
  for (uint64_t i = blockIdx.x; i < tiers.sizes[tier]; i += gridDim.x) {
    place_by_block(job, tiers.graphs.row(tier)[i], distance, queue);
  }
}

constexpr int kLargestBlock = 1024;

__global__ void __launch_bounds__(kLargestBlock)
    place_in_global_memory(Placement job, Tiers tiers, int tier, uint32_t* distances, int32_t* queues) {
  for (uint64_t i = blockIdx.x; i < tiers.sizes[tier]; i += gridDim.x) {
    const int64_t graph = tiers.graphs.row(tier)[i], first = job.graphs.first_node(graph);
    place_by_block(job, graph, distances + first, queues + first);
  }
}

}  // namespace gpu

void farthest_points(Context& context, const PackedGraphs& graphs, Span<const int64_t> start, uint64_t seed,
                     Matrix<int64_t> chosen) {
  using namespace gpu;
  fill_bytes(context, chosen.data, chosen.rows * chosen.cols, 0xFF);
  const Placement job{graphs, start.data, seed, chosen};
  const int64_t nodes = graphs.adjacency.rows;
  // The host knows only how many graphs of a size there can be. Blocks that find no work end at once.
  const auto most_above = [&](int size) { return std::min(graphs.count, nodes / (size + 1)); };
  const int64_t room = most_above(kNodeSetSize), units = multiprocessors();
  const Tiers tiers{{context.scratch<int64_t>(Tiers::kCount * room), Tiers::kCount, room},
                    zeros<unsigned long long>(context, Tiers::kCount)};
  for_each_team(context, graphs.count, kWarp, [=] __device__(Team warp, int64_t graph) {
    const int32_t size = job.graphs.size(graph);
    if (size <= kNodeSetSize) return place_by_warp(job, graph, warp.lane);
    if (warp.leads()) tiers.add(graph, size);
  });
  launch(context, place_in_shared_memory<64, Tiers::kMediumNodes>, std::min(room, 32 * units), 64, job, tiers,
         0);
  launch(context, place_in_shared_memory<kBlock, Tiers::kLargeNodes>,
         std::min(most_above(Tiers::kMediumNodes), 4 * units), kBlock, job, tiers, 1);
  launch(context, place_in_global_memory, std::min(most_above(Tiers::kLargeNodes), units), kLargestBlock, job,
         tiers, 2, context.scratch<uint32_t>(nodes), context.scratch<int32_t>(nodes));
}

// A warp for each graph finds, k times, the best node that ranks after the last one.
void ranked_nodes(Context& context, const PackedGraphs& graphs, bool by_degree, uint64_t seed,
                  Matrix<int64_t> chosen) {
  using namespace gpu;
  fill_bytes(context, chosen.data, chosen.rows * chosen.cols, 0xFF);
  for_each_team(context, graphs.count, kWarp, [=] __device__(Team warp, int64_t graph) {
    const int32_t first = graphs.first_node(graph), size = graphs.size(graph);
    const RandomStream stream(seed, graph);
    Ranked last{0, -1};
    for (int i = 0; i < chosen.cols && i < size; ++i) {
      Ranked own;
      for (int64_t v = warp.lane; v < size; v += kWarp) {
        const auto node = static_cast<int32_t>(v);
        const Ranked ranked{rank_key(stream, node, by_degree ? degree(graphs.adjacency, first + node) : 0),
                            node};
        if (last < ranked) own.keep_better(ranked);
      }
      last = best_in_warp(own);
      if (warp.leads()) chosen.row(graph)[i] = last.node;
    }
  });
}

}  // namespace gbd
