// What loading needs on the host: sorting node pairs into rows, and joining arrays.
#pragma once

#include <vector>

#include "core/views.hpp"

namespace gbd {

// Pair p joins from[p] and to[p], which the caller has checked to be nodes. There are under 2^31 pairs.
struct Pairs {
  const int32_t* from = nullptr;
  const int32_t* to = nullptr;
  int64_t count = 0;
};

// If the pairs are the entries of a symmetric graph, sorted and without repeats, writes that graph's
// offsets and returns true.
bool index_sorted_pairs(Context& context, Pairs pairs, Span<int64_t> offsets);

// The distinct entries of both directions of all pairs, in runs that together are in row order.
struct SortedEntries {
  struct Run {
    const void* entries = nullptr;
    int64_t count = 0;
  };
  std::vector<Run> runs;
  int words = 0;  // of an entry
  int64_t one_way = 0;
};

// Writes the offsets. The runs last as long as the context.
SortedEntries sort_entries(Context& context, Pairs pairs, bool trace, Span<int64_t> offsets);

// `source` is given if and only if the entries were traced. It gets each entry's first pair, or else the
// first pair that is its reverse.
void write_entries(const SortedEntries& entries, int32_t* neighbors, int64_t* source);

// A run of bytes, and where it ends when all runs lie end to end.
struct Piece {
  const char* from = nullptr;
  int64_t bytes = 0;
  int64_t end = 0;
};

void copy_pieces(const std::vector<Piece>& pieces, int64_t bytes, char* out);

}  // namespace gbd
