// Edits that make a new adjacency from an old one.
//
// Insertion and Attachment rewrite a few rows and leave the others as they are. Each has numbered slots:
// row(slot) is the row that a slot rewrites, or -1, and rows ascend with slots. write_row(slot, emit) calls
// emit(neighbor, source) for each entry of the new row, in order.
#pragma once

#include <functional>

#include "core/graphs.hpp"
#include "core/random.hpp"

namespace gbd {

// The source of an entry is its position in the old adjacency, or this.
inline constexpr int64_t kNewEdge = -1;

struct Entries {
  int32_t* neighbors;
  int64_t* source;  // null if the caller has no use for it

  GBD_SHARED void set(int64_t at, int32_t neighbor, int64_t from) const {
    neighbors[at] = neighbor;
    if (source) source[at] = from;
  }
};

// A kernel calls `allocate` once, when it has counted the entries.
struct NewAdjacency {
  Span<int64_t> offsets;
  std::function<Entries(int64_t)> allocate;
};

// Lays a trigger over the chosen nodes of each graph. There are k slots for each graph.
struct Insertion {
  PackedGraphs graphs;
  Matrix<const int64_t> nodes;
  Matrix<const bool> trigger;
  bool replace;
  int32_t* slot_rows;   // filled by place()
  int32_t* slot_roles;  // the trigger node that each slot's row stands for

  GBD_SHARED int32_t k() const { return static_cast<int32_t>(nodes.cols); }
  GBD_SHARED int64_t slots() const { return nodes.rows * nodes.cols; }
  GBD_SHARED int32_t row(int32_t slot) const { return slot_rows[slot]; }

  // Gives one chosen node the slot of its rank by id, -1 last. False if it is out of range or chosen twice.
  GBD_SHARED bool place(int64_t graph, int32_t role) const {
    const int64_t* chosen = nodes.row(graph);
    const int64_t node = chosen[role];
    int32_t lower = 0, same_before = 0;
    for (int32_t other = 0; other < k(); ++other) {
      lower += static_cast<uint64_t>(chosen[other]) < static_cast<uint64_t>(node);
      same_before += (chosen[other] == node) & (other < role);
    }
    const bool usable = node >= 0 && node < graphs.size(graph) && same_before == 0;
    const int64_t slot = graph * k() + lower + same_before;
    slot_rows[slot] = usable ? graphs.first_node(graph) + static_cast<int32_t>(node) : -1;
    slot_roles[slot] = role;
    return usable || node == -1;
  }

  template <class Emit>
  GBD_SHARED void write_row(int32_t slot, const Emit& emit) const {
    const int32_t* old = graphs.adjacency.indices;
    const int64_t end = graphs.adjacency.offsets[row(slot) + 1];
    int64_t at = graphs.adjacency.offsets[row(slot)];
    const bool* joined = trigger.row(slot_roles[slot]);
    const int32_t first = slot - slot % k();
    for (int32_t other = first; other < first + k() && row(other) >= 0; ++other) {
      if (other == slot) continue;  // so a self-loop stays
      for (; at < end && old[at] < row(other); ++at) emit(old[at], at);
      const bool present = at < end && old[at] == row(other);
      if (joined[slot_roles[other]] || (present && !replace)) emit(row(other), present ? at : kNewEdge);
      at += present;
    }
    for (; at < end; ++at) emit(old[at], at);
  }
};

// Appends the nodes of one trigger for each host. The slots are the hosts in order of id, then the new nodes.
struct Attachment {
  Csr adjacency;
  Span<const int64_t> hosts;
  const int64_t* order;  // a stable argsort of the hosts
  Matrix<const bool> internal;
  Matrix<const bool> links;

  GBD_SHARED int64_t slots() const { return hosts.size + internal.rows; }

  // A host of several triggers is rewritten by the first of its slots.
  GBD_SHARED int32_t row(int64_t slot) const {
    if (slot >= hosts.size) return static_cast<int32_t>(adjacency.rows + slot - hosts.size);
    return slot > 0 && host(slot - 1) == host(slot) ? -1 : host(slot);
  }

  template <class Emit>
  GBD_SHARED void write_row(int64_t slot, const Emit& emit) const {
    if (slot < hosts.size) {
      const int32_t node = host(slot);
      for (int64_t at = adjacency.offsets[node]; at < adjacency.offsets[node + 1]; ++at) {
        emit(adjacency.indices[at], at);
      }
      for (; slot < hosts.size && host(slot) == node; ++slot) {
        join(order[slot], links.row(order[slot]), -1, emit);
      }
    } else {
      const int64_t added = slot - hosts.size, trigger = added / links.cols;
      if (links.data[added]) emit(static_cast<int32_t>(hosts[trigger]), kNewEdge);
      join(trigger, internal.row(added), added % links.cols, emit);
    }
  }

  GBD_SHARED int32_t host(int64_t slot) const { return static_cast<int32_t>(hosts[order[slot]]); }

  template <class Emit>
  GBD_SHARED void join(int64_t trigger, const bool* joined, int64_t except, const Emit& emit) const {
    for (int64_t i = 0; i < links.cols; ++i) {
      const auto node = static_cast<int32_t>(adjacency.rows + trigger * links.cols + i);
      if (joined[i] && i != except) emit(node, kNewEdge);
    }
  }
};

template <class Edit>
GBD_SHARED int64_t new_row_length(const Edit& edit, int32_t slot) {
  int64_t length = 0;
  edit.write_row(slot, [&](int32_t, int64_t) { ++length; });
  return length;
}

template <class Edit>
GBD_SHARED void write_new_row(const Edit& edit, int32_t slot, Entries entries, int64_t at) {
  edit.write_row(slot, [&](int32_t neighbor, int64_t source) { entries.set(at++, neighbor, source); });
}

// Keeps floor(numerator / denominator) of the node pairs of each graph, every such set being equally likely.
struct Subsampling {
  PackedGraphs graphs;
  int64_t numerator;
  int64_t denominator;
  uint64_t seed;
  bool* lost;  // one direction of each edge whose pair is not kept

  // Selection sampling, with the pairs that are edges first: the other pairs then need no draw.
  GBD_SHARED void mark(int64_t graph) const {
    const Csr& adjacency = graphs.adjacency;
    const RandomStream stream(seed, graph);
    const int64_t size = graphs.size(graph), pairs = size * (size - 1) / 2;
    uint64_t wanted = pairs / denominator * numerator + pairs % denominator * numerator / denominator;
    int64_t drawn = 0;
    for (int32_t node = graphs.first_node(graph); node < graphs.first_node(graph + 1); ++node) {
      for (int64_t at = adjacency.offsets[node], end = adjacency.offsets[node + 1]; at < end; ++at) {
        const bool is_pair = adjacency.indices[at] > node;
        const bool kept = is_pair & (stream.below(drawn, pairs - drawn) < wanted);
        lost[at] = is_pair & !kept;
        wanted -= kept;
        drawn += is_pair;
      }
    }
  }
};

// Returns the first graph whose nodes are not valid, having written nothing, or -1.
int64_t insert_trigger(Context& context, const Insertion& insertion, const NewAdjacency& result);

void attach_triggers(Context& context, const Attachment& attachment, const NewAdjacency& result);

void mark_lost_edges(Context& context, const Subsampling& subsampling);

// Removes the edges of the marked nodes, and the edges marked in either direction. A mask may be null.
void prune(Context& context, const Csr& adjacency, const bool* nodes, const bool* edges,
           const NewAdjacency& result);

}  // namespace gbd
