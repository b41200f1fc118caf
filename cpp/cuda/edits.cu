// Edits on the GPU: count, scan, fill. The host reads the number of entries, to allocate the result.
#include "core/edits.hpp"
#include "cuda/team.cuh"

namespace gbd {
namespace gpu {

template <class Edit>
void rewrite_rows(Context& context, const Csr& old, const Edit& edit, const NewAdjacency& result) {
  const int64_t rows = result.offsets.size - 1;
  int64_t* offsets = result.offsets.data;
  bool* rewritten = zeros<bool>(context, old.rows);
  for_each(context, rows + 1, [=] __device__(int64_t row) {
    offsets[row] = row < old.rows ? old.offsets[row + 1] - old.offsets[row] : 0;
  });
  for_each(context, edit.slots(), [=] __device__(int64_t slot) {
    const int32_t row = edit.row(static_cast<int32_t>(slot));
    if (row < 0) return;
    offsets[row] = new_row_length(edit, static_cast<int32_t>(slot));
    if (row < old.rows) rewritten[row] = true;
  });
  exclusive_scan(context, result.offsets);

  const Entries entries = result.allocate(read(context, offsets + rows));
  for_each_team(context, old.rows, old.entries / (old.rows + 1), [=] __device__(Team team, int64_t row) {
    if (!team.active || rewritten[row]) return;
    const int64_t shift = offsets[row] - old.offsets[row], end = old.offsets[row + 1];
    for (int64_t at = old.offsets[row] + team.lane; at < end; at += team.size) {
      entries.set(at + shift, old.indices[at], at);
    }
  });
  for_each(context, edit.slots(), [=] __device__(int64_t slot) {
    const int32_t row = edit.row(static_cast<int32_t>(slot));
    if (row >= 0) write_new_row(edit, static_cast<int32_t>(slot), entries, offsets[row]);
  });
}

}  // namespace gpu

int64_t insert_trigger(Context& context, const Insertion& insertion, const NewAdjacency& result) {
  // All ones is the largest unsigned number, and -1 to the caller.
  auto* fault = gpu::fill_bytes(context, context.scratch<unsigned long long>(1), 1, 0xFF);
  gpu::for_each(context, insertion.slots(), [=] __device__(int64_t slot) {
    const int32_t graph = static_cast<int32_t>(slot) / insertion.k(),
                  role = static_cast<int32_t>(slot) % insertion.k();
    if (!insertion.place(graph, role)) atomicMin(fault, static_cast<unsigned long long>(graph));
  });
  const auto first_fault = static_cast<int64_t>(gpu::read(context, fault));
  if (first_fault < 0) gpu::rewrite_rows(context, insertion.graphs.adjacency, insertion, result);
  return first_fault;
}

void attach_triggers(Context& context, const Attachment& attachment, const NewAdjacency& result) {
  gpu::rewrite_rows(context, attachment.adjacency, attachment, result);
}

// A graph's draws depend on those before them, so it has one thread.
void mark_lost_edges(Context& context, const Subsampling& subsampling) {
  gpu::for_each(context, subsampling.graphs.count,
                [=] __device__(int64_t graph) { subsampling.mark(graph); });
}

void prune(Context& context, const Csr& adjacency, const bool* nodes, const bool* edges,
           const NewAdjacency& result) {
  // 1 for an entry that stays; after the scan, where it moves to.
  int64_t* moved_to = context.scratch<int64_t>(adjacency.entries + 1);
  gpu::for_each(context, adjacency.entries + 1, [=] __device__(int64_t at) {
    bool stays = at < adjacency.entries;
    if (stays) {
      const int32_t u = row_of_entry(adjacency, at), v = adjacency.indices[at];
      stays =
          !(nodes && (nodes[u] || nodes[v])) && !(edges && (edges[at] || edges[find_entry(adjacency, v, u)]));
    }
    moved_to[at] = stays;
  });
  gpu::exclusive_scan(context, {moved_to, adjacency.entries + 1});

  const Entries entries = result.allocate(gpu::read(context, moved_to + adjacency.entries));
  gpu::for_each(context, adjacency.entries, [=] __device__(int64_t at) {
    if (moved_to[at + 1] > moved_to[at]) entries.set(moved_to[at], adjacency.indices[at], at);
  });
  const Span<int64_t> offsets = result.offsets;
  gpu::for_each(context, offsets.size,
                [=] __device__(int64_t row) { offsets[row] = moved_to[adjacency.offsets[row]]; });
}

}  // namespace gbd
