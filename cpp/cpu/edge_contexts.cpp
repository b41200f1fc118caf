#include <cstring>
#include <span>
#include <vector>

#include "core/patterns.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

enum Role : uint8_t { kOutside = 0, kOwnOfFirst = 1, kOwnOfSecond = 2, kCommon = 3, kEnd, kVisited, kRoles };

class Surveyor {
 public:
  explicit Surveyor(const Csr& adjacency) : adjacency_(adjacency), roles_(adjacency.rows, kOutside) {}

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
    const int64_t begin = adjacency_.offsets[node], count = adjacency_.offsets[node + 1] - begin;
    return {adjacency_.indices + begin, static_cast<size_t>(count > kHubEntries ? 0 : count)};
  }

  Links links_of(int32_t node) const {
    Links links;
    for (int32_t other : row(node)) links.to[roles_[other]] += other != node;
    return links;
  }

  EdgeContext::End survey_end(int32_t end, Role own, Role opposite) {
    EdgeContext::End result{};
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

  const Csr& adjacency_;
  std::vector<uint8_t> roles_;
  std::vector<int32_t> queue_;
};

}  // namespace

void edge_contexts(const Csr& adjacency, Matrix<const int64_t> ends, Matrix<int32_t> out) {
  cpu::parallel_for(ends.cols, 2048, [&](int64_t begin, int64_t end) {
    Surveyor surveyor(adjacency);
    for (int64_t edge = begin; edge < end; ++edge) {
      const EdgeContext context =
          surveyor.survey(static_cast<int32_t>(ends.row(0)[edge]), static_cast<int32_t>(ends.row(1)[edge]));
      std::memcpy(out.row(edge), &context, sizeof context);
    }
  });
}

}  // namespace gbd
