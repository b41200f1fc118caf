// Pruning on the CPU: mark the entries that go, then pack the others.
//
// The loops run over blocks of entries and not over rows, whose lengths the processor cannot predict.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/edits.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

constexpr int64_t kBlock = 4096, kBlocksPerPiece = 4;

// Calls visit(position) for each mark from begin up to end.
template <class Visit>
void for_each_mark(const bool* marks, int64_t begin, int64_t end, const Visit& visit) {
  for (; begin < end; ++begin) {
    const void* found = std::memchr(marks + begin, true, end - begin);
    if (!found) return;
    visit(begin = static_cast<const bool*>(found) - marks);
  }
}

// Each pass writes an entry from one thread only.
void mark_entries(const Csr& adjacency, const bool* nodes, const bool* edges, bool* goes) {
  constexpr int64_t kGrain = kBlock * kBlocksPerPiece;
  cpu::parallel_for(adjacency.entries, kGrain, [=](int64_t begin, int64_t end) {
    edges ? std::copy(edges + begin, edges + end, goes + begin)
          : std::fill_n(goes + begin, end - begin, false);
    if (!nodes) return;
    const int32_t* neighbors = adjacency.indices;
    const bool* marked = nodes;
    bool* out = goes;
    for (int64_t at = begin; at < end; ++at) out[at] |= marked[neighbors[at]];
    for_each_mark(nodes, row_of_entry(adjacency, begin), row_of_entry(adjacency, end - 1) + 1,
                  [&](int64_t row) {
                    std::fill(goes + std::max(begin, adjacency.offsets[row]),
                              goes + std::min(end, adjacency.offsets[row + 1]), true);
                  });
  });
  if (!edges) return;
  cpu::parallel_for(adjacency.entries, kGrain, [=](int64_t begin, int64_t end) {
    int32_t row = row_of_entry(adjacency, begin);
    for_each_mark(edges, begin, end, [&](int64_t at) {
      while (adjacency.offsets[row + 1] <= at) ++row;
      goes[find_entry(adjacency, adjacency.indices[at], row)] = true;
    });
  });
}

// Packs one block's entries into the positions from `to` up to `to_end`, and sets the offsets that point into
// it.
void pack_block(Csr adjacency, const bool* goes, int64_t begin, int64_t end, int64_t to, int64_t to_end,
                int64_t* offsets, Entries entries) {
  int64_t moved_to[kBlock], at = begin;
  for (; to < to_end; ++at) {
    moved_to[at - begin] = to;
    entries.set(to, adjacency.indices[at], at);  // no branch: an entry that goes is overwritten by the next
    to += !goes[at];
  }
  std::fill(moved_to + (at - begin), moved_to + (end - begin), to_end);
  for (int64_t row = first_at_least(adjacency.offsets, 0, adjacency.rows, begin);
       adjacency.offsets[row] < end; ++row) {
    offsets[row] = moved_to[adjacency.offsets[row] - begin];
  }
}

}  // namespace

void prune(Context& context, const Csr& adjacency, const bool* nodes, const bool* edges,
           const NewAdjacency& result) {
  bool* goes = context.scratch<bool>(adjacency.entries);
  mark_entries(adjacency, nodes, edges, goes);

  const int64_t blocks = ceil_div(adjacency.entries, kBlock);
  const auto edge_of = [&](int64_t block) { return std::min(block * kBlock, adjacency.entries); };
  auto* kept = context.scratch<int64_t>(blocks + 1);
  kept[0] = 0;
  cpu::parallel_for(blocks, 64 * kBlocksPerPiece, [&](int64_t begin, int64_t end) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(goes);
    for (int64_t block = begin; block < end; ++block) {
      uint16_t going = 0;
      for (int64_t at = edge_of(block), stop = edge_of(block + 1); at < stop; ++at) going += bytes[at];
      kept[block + 1] = edge_of(block + 1) - edge_of(block) - going;
    }
  });
  std::partial_sum(kept, kept + blocks + 1, kept);

  const Entries entries = result.allocate(kept[blocks]);
  cpu::parallel_for(blocks, kBlocksPerPiece, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      pack_block(adjacency, goes, edge_of(block), edge_of(block + 1), kept[block], kept[block + 1],
                 result.offsets.data, entries);
    }
  });
  const int64_t last_rows = first_at_least(adjacency.offsets, 0, adjacency.rows, adjacency.entries);
  std::fill(result.offsets.data + last_rows, result.offsets.data + result.offsets.size, kept[blocks]);
}

}  // namespace gbd
