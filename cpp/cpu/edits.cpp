// Edits on the CPU: count, scan, fill. What an edit leaves alone is copied in long runs, not row by row.
#include "core/edits.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "cpu/parallel.hpp"

namespace gbd {
namespace {

constexpr int64_t kSlotsPerPiece = 1024, kRowsPerPiece = 4096;

// Rows past the old ones are empty.
int64_t old_offset(const Csr& old, int64_t row) { return old.offsets[std::min(row, old.rows)]; }

// Copies the rows from begin up to end, whose entries all move by `shift`.
void copy_rows(const Csr& old, int64_t begin, int64_t end, int64_t shift, int64_t* offsets, Entries entries) {
  if (begin == end) return;
  for (int64_t row = begin; row < end; ++row) offsets[row] = old.offsets[row] + shift;
  const int64_t from = old.offsets[begin], to = old.offsets[end];
  std::copy(old.indices + from, old.indices + to, entries.neighbors + from + shift);
  if (entries.source) std::iota(entries.source + from + shift, entries.source + to + shift, from);
}

template <class Edit>
void rewrite_rows(Context& context, const Csr& old, const Edit& edit, const NewAdjacency& result) {
  // The slots that are in use, and how far the entries before each one's row move.
  auto* slots = context.scratch<int32_t>(edit.slots() + 1);
  auto* shifts = context.scratch<int64_t>(edit.slots() + 1);
  int64_t used = 0;
  for (int32_t slot = 0; slot < edit.slots(); ++slot) {
    slots[used] = slot;
    used += edit.row(slot) >= 0;
  }
  shifts[0] = 0;
  cpu::parallel_for(used, kSlotsPerPiece, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = edit.row(slots[i]);
      shifts[i + 1] = new_row_length(edit, slots[i]) - (old_offset(old, row + 1) - old_offset(old, row));
    }
  });
  std::partial_sum(shifts, shifts + used + 1, shifts);

  const int64_t rows = result.offsets.size - 1;
  const Entries entries = result.allocate(result.offsets[rows] = old.entries + shifts[used]);
  cpu::parallel_for(rows, kRowsPerPiece, [&](int64_t next, int64_t end) {
    int64_t i =
        std::partition_point(slots, slots + used, [&](int32_t slot) { return edit.row(slot) < next; }) -
        slots;
    for (int64_t row; i < used && (row = edit.row(slots[i])) < end; ++i, next = row + 1) {
      copy_rows(old, next, row, shifts[i], result.offsets.data, entries);
      write_new_row(edit, slots[i], entries, result.offsets[row] = old_offset(old, row) + shifts[i]);
    }
    copy_rows(old, next, end, shifts[i], result.offsets.data, entries);
  });
}

}  // namespace

int64_t insert_trigger(Context& context, const Insertion& insertion, const NewAdjacency& result) {
  const int64_t graphs = insertion.graphs.count;
  std::atomic<int64_t> fault = graphs;
  cpu::parallel_for(graphs, 4 * kSlotsPerPiece / insertion.k(), [&](int64_t begin, int64_t end) {
    for (int64_t graph = begin; graph < end; ++graph) {
      for (int32_t role = 0; role < insertion.k(); ++role) {
        if (insertion.place(graph, role)) continue;
        for (int64_t known = fault; graph < known && !fault.compare_exchange_weak(known, graph);) continue;
        return;
      }
    }
  });
  if (fault < graphs) return fault;
  rewrite_rows(context, insertion.graphs.adjacency, insertion, result);
  return -1;
}

void attach_triggers(Context& context, const Attachment& attachment, const NewAdjacency& result) {
  rewrite_rows(context, attachment.adjacency, attachment, result);
}

void mark_lost_edges(Context&, const Subsampling& subsampling) {
  const PackedGraphs& graphs = subsampling.graphs;
  const int64_t grain = kRowsPerPiece * graphs.count / (graphs.adjacency.rows + 1);
  cpu::parallel_for(graphs.count, grain, [&](int64_t begin, int64_t end) {
    const Subsampling local = subsampling;  // stores of bytes could alias a shared one
    for (int64_t graph = begin; graph < end; ++graph) local.mark(graph);
  });
}

}  // namespace gbd
