#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "core/patterns.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

enum Role : uint8_t { kOutside = 0, kOwnOfFirst = 1, kOwnOfSecond = 2, kCommon = 3, kEnd, kVisited, kRoles };

// A zeroed byte for each node. calloc touches only the pages in use, which keeps a few pairs cheap in a huge
// set.
class NodeBytes {
 public:
  explicit NodeBytes(int64_t nodes) : bytes_(static_cast<uint8_t*>(std::calloc(nodes + 1, 1)), std::free) {
    if (!bytes_) throw std::bad_alloc();
  }
  uint8_t& operator[](int32_t node) const { return bytes_[node]; }

 private:
  std::unique_ptr<uint8_t[], void (*)(void*)> bytes_;
};

// The adjacency without a few links. The rows that lose one are copied.
class Remains {
 public:
  explicit Remains(const Csr& adjacency) : adjacency_(adjacency), copy_of_(adjacency.rows) {}

  std::span<const int32_t> row(int32_t node) const {
    if (copy_of_[node]) return copies_[copy_of_[node] - 1];
    return {adjacency_.indices + adjacency_.offsets[node], adjacency_.indices + adjacency_.offsets[node + 1]};
  }

  void remove(int32_t node, int32_t other) {
    if (!copy_of_[node]) {
      copies_[copied_.size()].assign(row(node).begin(), row(node).end());
      copied_.push_back(node);
      copy_of_[node] = copied_.size();
    }
    std::erase(copies_[copy_of_[node] - 1], other);
  }

  void restore() {
    for (int32_t node : copied_) copy_of_[node] = 0;
    copied_.clear();
  }

 private:
  const Csr& adjacency_;
  NodeBytes copy_of_;
  std::vector<int32_t> copied_, copies_[2 * kLongestRun];
};

class Surveyor {
 public:
  Surveyor(const Remains& graph, int64_t nodes) : graph_(graph), roles_(nodes) {}

  EdgeContext survey(int32_t u, int32_t v) {
    for (int32_t node : row(u)) roles_[node] = kOwnOfFirst;
    for (int32_t node : row(v)) roles_[node] |= kOwnOfSecond;
    roles_[u] = roles_[v] = kEnd;
    EdgeContext context{};
    for (int32_t node : row(u)) {
      if (roles_[node] != kCommon) continue;
      const Links links = links_of(node);
      context.common += 1;
      context.among_common += links.to[kCommon];
      context.leaving_common += links.to[kOutside];
      context.aloof_common += links.to[kOwnOfFirst] + links.to[kOwnOfSecond] == 0;
    }
    context.ends[0] = survey_end(u, kOwnOfFirst, kOwnOfSecond);
    context.ends[1] = survey_end(v, kOwnOfSecond, kOwnOfFirst);
    for (int32_t end : {u, v}) {
      for (int32_t node : row(end)) roles_[node] = kOutside;
      roles_[end] = kOutside;
    }
    return context;
  }

 private:
  struct Links {
    int32_t to[kRoles] = {};
  };

  std::span<const int32_t> row(int32_t node) const {
    const auto entries = graph_.row(node);
    return entries.size() > kHubEntries ? entries.first(0) : entries;
  }

  Links links_of(int32_t node) const {
    Links links;
    for (int32_t other : row(node)) links.to[roles_[other]] += other != node;
    return links;
  }

  EdgeContext::End survey_end(int32_t end, Role own, Role opposite) {
    EdgeContext::End result{};
    result.degree = graph_.row(end).size() - std::ranges::binary_search(graph_.row(end), end);
    queue_.clear();
    for (int32_t node : row(end)) {
      if (roles_[node] != own) continue;
      const Links links = links_of(node);
      result.among_own += links.to[own];
      result.to_common += links.to[kCommon];
      result.across += links.to[opposite];
      result.leaving += links.to[kOutside];
      result.aloof += links.to[kCommon] + links.to[opposite] == 0;
      queue_.push_back(node);
    }
    const size_t starts = queue_.size();
    result.found = result.across > 0;
    for (size_t next = 0; !result.found && next < queue_.size() && queue_.size() < kDetourNodes;) {
      result.levels += 1;
      for (const size_t level_end = queue_.size(); next < level_end; ++next)
        for (int32_t other : row(queue_[next])) {
          result.found |= roles_[other] == opposite;
          if (roles_[other] != kOutside) continue;
          roles_[other] = kVisited;
          queue_.push_back(other);
        }
    }
    result.reached = static_cast<int32_t>(queue_.size());
    for (size_t at = starts; at < queue_.size(); ++at) roles_[queue_[at]] = kOutside;
    return result;
  }

  const Remains& graph_;
  NodeBytes roles_;
  std::vector<int32_t> queue_;
};

}  // namespace

void edge_contexts(const Csr& adjacency, Matrix<const int64_t> ends, Span<const bool> absent,
                   Matrix<int32_t> out) {
  cpu::parallel_for(ends.cols / absent.size, 2048 / absent.size, [&](int64_t begin, int64_t end) {
    Remains graph(adjacency);
    Surveyor surveyor(graph, adjacency.rows);
    for (int64_t first = begin * absent.size; first < end * absent.size; first += absent.size) {
      const int64_t *one = ends.row(0) + first, *other = ends.row(1) + first;
      for (int64_t at = 0; at < absent.size; ++at)
        if (absent[at]) graph.remove(one[at], other[at]), graph.remove(other[at], one[at]);
      for (int64_t at = 0; at < absent.size; ++at) {
        const EdgeContext context = surveyor.survey(one[at], other[at]);
        std::memcpy(out.row(first + at), &context, sizeof context);
      }
      graph.restore();
    }
  });
}

}  // namespace gbd
