// Branch and bound. The edges still to be placed can weigh no more than the graph's heaviest ones, so a
// graph with few heavy edges is dismissed at once.
#include <algorithm>
#include <functional>
#include <vector>

#include "core/patterns.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

class Matcher {
 public:
  Matcher(const PackedGraphs& graphs, const PatternSearch& search, int64_t kept)
      : graphs_(graphs),
        adjacency_(graphs.adjacency),
        search_(search),
        size_(search.pattern.rows),
        kept_(kept) {
    for (int node = size_ - 1; node >= 0; --node) {
      const bool* row = search.pattern.row(node);
      degrees_[node] = std::count(row, row + size_, true);
      parents_[node] = std::find(row, row + node, true) - row;
      twins_[node] = node - 1;
      while (twins_[node] >= 0 && !are_twins(twins_[node], node)) --twins_[node];
      edges_from_[node] = edges_from_[node + 1] + std::count(row, row + node, true);
    }
  }

  void match(int64_t graph, float* scores, int64_t* nodes) {
    scores_ = scores;
    nodes_ = nodes;
    std::fill_n(scores, kept_, 0.0f);
    std::fill_n(nodes, kept_ * size_, -1);
    const int32_t first = graphs_.first_node(graph), last = graphs_.first_node(graph + 1);
    if (!find_bounds(first, last)) return;
    steps_left_ = search_.steps_per_entry * (adjacency_.offsets[last] - adjacency_.offsets[first]);
    // The likeliest roots come first: they tighten the bound, and are tried before the steps run out.
    std::sort(roots_.begin(), roots_.end());
    for (const auto& [_, root] : roots_) {
      placed_[0] = root;
      extend(1, 0);
    }
  }

 private:
  // Twins can swap places, so only one of their orders is tried.
  bool are_twins(int one, int other) const {
    for (int node = 0; node < size_; ++node)
      if (node != one && node != other && search_.pattern.row(one)[node] != search_.pattern.row(other)[node])
        return false;
    return true;
  }

  float score_to_beat() const { return scores_[kept_ - 1]; }

  // Takes the place of the same nodes in another order, or else of the lowest score.
  void record(float score) {
    int64_t slot = 0;
    while (slot < kept_ - 1 && !std::is_permutation(placed_, placed_ + size_, nodes_ + slot * size_)) ++slot;
    if (score <= scores_[slot]) return;
    for (; slot > 0 && scores_[slot - 1] < score; --slot) {
      scores_[slot] = scores_[slot - 1];
      std::copy_n(nodes_ + (slot - 1) * size_, size_, nodes_ + slot * size_);
    }
    scores_[slot] = score;
    std::copy_n(placed_, size_, nodes_ + slot * size_);
  }

  bool find_bounds(int32_t first, int32_t last) {
    heaviest_.clear();
    roots_.clear();
    for (int32_t node = first; node < last; ++node) {
      float promise = 0;
      for (int64_t at = adjacency_.offsets[node]; at < adjacency_.offsets[node + 1]; ++at) {
        promise += std::max(search_.weights[at], 0.0f);
        if (node < adjacency_.indices[at]) heaviest_.push_back(search_.weights[at]);
      }
      if (has_room(node, 0)) roots_.emplace_back(-promise, node);
    }
    const int64_t edges = edges_from_[0];
    if (std::ssize(heaviest_) < edges) return false;
    std::partial_sort(heaviest_.begin(), heaviest_.begin() + edges, heaviest_.end(), std::greater());
    for (int64_t count = 0; count < edges; ++count) bounds_[count + 1] = bounds_[count] + heaviest_[count];
    return bounds_[edges] > 0;
  }

  bool has_room(int32_t node, int place) const {
    return adjacency_.offsets[node + 1] - adjacency_.offsets[node] >= degrees_[place];
  }

  void extend(int place, float score) {
    if (place == size_) return record(score);
    const int32_t parent = placed_[parents_[place]];
    for (int64_t at = adjacency_.offsets[parent]; at < adjacency_.offsets[parent + 1]; ++at) {
      if (--steps_left_ < 0) return;
      const int32_t node = adjacency_.indices[at];
      if (twins_[place] >= 0 && node < placed_[twins_[place]]) continue;
      if (score + search_.weights[at] + bounds_[edges_from_[place] - 1] <= score_to_beat()) continue;
      float extended = score;
      if (!has_room(node, place) || !join(node, place, extended)) continue;
      if (extended + bounds_[edges_from_[place + 1]] <= score_to_beat()) continue;
      placed_[place] = node;
      extend(place + 1, extended);
    }
  }

  // Adds what `node` brings in that place, if it fits there.
  bool join(int32_t node, int place, float& score) const {
    for (int earlier = 0; earlier < place; ++earlier) {
      if (placed_[earlier] == node) return false;
      const int64_t at = find_entry(adjacency_, node, placed_[earlier]);
      const bool linked = at < adjacency_.offsets[node + 1] && adjacency_.indices[at] == placed_[earlier];
      if (search_.pattern.row(place)[earlier]) {
        if (!linked) return false;
        score += search_.weights[at];
      } else if (linked) {
        score -= search_.extra_edge_cost;
      }
    }
    return true;
  }

  const PackedGraphs& graphs_;
  const Csr& adjacency_;
  const PatternSearch& search_;
  const int size_;
  const int64_t kept_;
  int64_t degrees_[kMostPatternNodes], parents_[kMostPatternNodes], twins_[kMostPatternNodes];
  int64_t edges_from_[kMostPatternNodes + 1] = {};                // those that this place and later ones add
  float bounds_[kMostPatternNodes * kMostPatternNodes / 2] = {};  // the most that so many edges weigh
  std::vector<float> heaviest_;
  std::vector<std::pair<float, int32_t>> roots_;
  int32_t placed_[kMostPatternNodes];
  int64_t steps_left_ = 0;
  float* scores_ = nullptr;
  int64_t* nodes_ = nullptr;
};

}  // namespace

void match_pattern(const PackedGraphs& graphs, const PatternSearch& search, Matrix<float> scores,
                   Matrix<int64_t> nodes) {
  cpu::parallel_for(graphs.count, 32, [&](int64_t begin, int64_t end) {
    Matcher matcher(graphs, search, scores.cols);
    for (int64_t graph = begin; graph < end; ++graph)
      matcher.match(graph, scores.row(graph), nodes.row(graph * scores.cols));
  });
}

}  // namespace gbd
