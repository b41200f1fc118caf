// From node pairs to sorted, symmetric rows, in linear time.
//
// Both directions of every pair are dealt into buckets of neighbouring rows, so that the only pass over
// all of memory writes to few places at once. Each bucket is then radix-sorted within the cache. All
// passes are stable, so the result does not depend on the number of threads.
#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/data.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

constexpr int kDigitBits = 11;
constexpr int kBucketBits = 10;
constexpr int kPackedNodeBits = (31 + kBucketBits) / 2;
constexpr int kLookAhead = 16;
constexpr int64_t kGrain = 1 << 15;

// One direction of a pair: its neighbour, its row within the bucket, and whether it is the reverse.
// Fresh memory costs more than the sorting, so an entry is as few words as will hold it. A third word
// is the pair, for tracing.
template <int kWords>
struct Entry {
  uint32_t word[kWords];

  static Entry of(uint32_t neighbor, uint32_t row, uint32_t reversed, int64_t pair) {
    const uint32_t tag = row << 1 | reversed;
    if constexpr (kWords == 1) return {{tag << kPackedNodeBits | neighbor}};
    if constexpr (kWords == 2) return {{neighbor, tag}};
    if constexpr (kWords == 3) return {{neighbor, tag, static_cast<uint32_t>(pair)}};
  }

  uint32_t neighbor() const { return kWords == 1 ? word[0] & ((1u << kPackedNodeBits) - 1) : word[0]; }
  uint32_t tag() const { return kWords == 1 ? word[0] >> kPackedNodeBits : word[kWords > 1]; }
  uint32_t row() const { return tag() >> 1; }
  bool reversed() const { return tag() & 1; }
};

template <class Item, class Digit>
void counting_sort(const Item* in, Item* out, int64_t count, std::vector<uint32_t>& starts, int64_t digits,
                   const Digit& digit) {
  starts.assign(digits, 0);
  for (int64_t i = 0; i < count; ++i) ++starts[digit(in[i])];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
  for (int64_t i = 0; i < count; ++i) out[starts[digit(in[i])]++] = in[i];
}

// Sorts by row and then by neighbour. Returns whichever of the two buffers holds the result.
template <class Item>
Item* sort_bucket(Item* items, Item* spare, int64_t count, int64_t rows, std::vector<uint32_t>& starts) {
  uint32_t low = UINT32_MAX, high = 0;
  for (int64_t i = 0; i < count; ++i) {
    low = std::min(low, items[i].neighbor());
    high = std::max(high, items[i].neighbor());
  }
  const int bits = std::bit_width(high - low), passes = (bits + kDigitBits - 1) / kDigitBits;
  for (int pass = 0; pass < passes; ++pass) {
    const int width = (bits + passes - 1) / passes, shift = pass * width;
    const uint32_t mask = (1u << width) - 1;
    counting_sort(items, spare, count, starts, mask + 1,
                  [=](const Item& item) { return (item.neighbor() - low) >> shift & mask; });
    std::swap(items, spare);
  }
  counting_sort(items, spare, count, starts, rows, [](const Item& item) { return item.row(); });
  return spare;
}

// Keeps one of each group of equal entries, a forward one if there is any. `out` may be `sorted`.
template <class Item>
int64_t drop_repeats(const Item* sorted, int64_t count, Item* out, int64_t* row_sizes, int64_t& one_way) {
  int64_t kept = 0;
  for (int64_t i = 0; i < count;) {
    Item best = sorted[i];
    for (++i; i < count && sorted[i].neighbor() == best.neighbor() && sorted[i].row() == best.row(); ++i) {
      best = best.reversed() > sorted[i].reversed() ? sorted[i] : best;
    }
    one_way += best.reversed();
    ++row_sizes[best.row()];
    out[kept++] = best;
  }
  return kept;
}

// Returns where each bucket starts in `items`, and where the last one ends.
template <int kWords>
std::vector<int64_t> deal(Pairs pairs, int shift, int64_t buckets, Entry<kWords>* items) {
  const int64_t parts = std::clamp<int64_t>(pairs.count / kGrain, 1, cpu::thread_count());
  std::vector<int64_t> cursors(parts * buckets), starts(buckets + 1);
  const auto for_each_entry = [&](const auto& visit) {
    cpu::parallel_for(parts, 1, [&](int64_t first, int64_t last) {
      for (int64_t part = first; part < last; ++part) {
        int64_t* cursor = cursors.data() + part * buckets;
        const int64_t end = pairs.count * (part + 1) / parts;
        for (int64_t pair = pairs.count * part / parts; pair < end; ++pair) {
          const uint32_t from = pairs.from[pair], to = pairs.to[pair];
          visit(cursor[from >> shift]++, from, to, 0u, pair);
          visit(cursor[to >> shift]++, to, from, 1u, pair);
        }
      }
    });
  };
  for_each_entry([](int64_t, uint32_t, uint32_t, uint32_t, int64_t) {});
  for (int64_t bucket = 0; bucket < buckets; ++bucket) {
    int64_t& next = starts[bucket + 1] = starts[bucket];
    for (int64_t part = 0; part < parts; ++part)
      next += std::exchange(cursors[part * buckets + bucket], next);
  }
  const uint32_t mask = (1u << shift) - 1;
  for_each_entry([=](int64_t place, uint32_t row, uint32_t neighbor, uint32_t reversed, int64_t pair) {
    items[place] = Entry<kWords>::of(neighbor, row & mask, reversed, pair);
    __builtin_prefetch(items + place + kLookAhead, 1);
  });
  return starts;
}

template <int kWords>
SortedEntries sort_entries_of(Context& context, Pairs pairs, Span<int64_t> offsets) {
  using Item = Entry<kWords>;
  const int64_t nodes = offsets.size - 1;
  const int shift = std::max(static_cast<int>(std::bit_width(uint64_t(nodes))) - kBucketBits, 4);
  const int64_t rows = int64_t{1} << shift, buckets = ceil_div(nodes, rows);
  Item* items = context.scratch<Item>(2 * pairs.count + kLookAhead);
  const std::vector<int64_t> starts = deal(pairs, shift, buckets, items);

  std::fill_n(offsets.data, offsets.size, 0);
  std::vector<SortedEntries::Run> runs(buckets);
  std::atomic<int64_t> one_way = 0;
  cpu::parallel_for(buckets, buckets * kGrain / (pairs.count + 1), [&](int64_t first, int64_t last) {
    std::vector<Item> spare;
    std::vector<uint32_t> counts;
    int64_t mirrored = 0;
    for (int64_t bucket = first; bucket < last; ++bucket) {
      Item* own = items + starts[bucket];
      const int64_t count = starts[bucket + 1] - starts[bucket];
      if (count == 0) continue;
      if (std::ssize(spare) < count) spare.resize(count);
      const Item* sorted = sort_bucket(own, spare.data(), count, rows, counts);
      runs[bucket] = {own, drop_repeats(sorted, count, own, offsets.data + 1 + bucket * rows, mirrored)};
    }
    one_way += mirrored;
  });
  std::partial_sum(offsets.data, offsets.data + offsets.size, offsets.data);
  return {std::move(runs), kWords, one_way};
}

template <int kWords>
void write_run(SortedEntries::Run run, int32_t* neighbors, int64_t* source) {
  const auto* items = static_cast<const Entry<kWords>*>(run.entries);
  for (int64_t i = 0; i < run.count; ++i) {
    neighbors[i] = items[i].neighbor();
    if constexpr (kWords == 3) source[i] = items[i].word[2];
  }
}

}  // namespace

bool index_sorted_pairs(Context& context, Pairs pairs, Span<int64_t> offsets) {
  const auto key = [&](int64_t pair) { return int64_t{pairs.from[pair]} << 32 | pairs.to[pair]; };
  std::fill_n(offsets.data, offsets.size, 0);
  for (int64_t pair = 0; pair < pairs.count; ++pair) {
    if (pair > 0 && key(pair) <= key(pair - 1)) return false;
    offsets[pairs.from[pair] + 1] = pair + 1;
  }
  int32_t* cursor = context.scratch<int32_t>(offsets.size);
  for (int64_t node = 0; node + 1 < offsets.size; ++node) {
    cursor[node] = static_cast<int32_t>(offsets[node]);
    offsets[node + 1] = std::max(offsets[node + 1], offsets[node]);
  }
  // In a symmetric graph, the entries that point at a node come in the order of that node's own row.
  for (int64_t pair = 0; pair < pairs.count; ++pair) {
    const int64_t mirror = cursor[pairs.to[pair]]++;
    if (mirror >= offsets[pairs.to[pair] + 1] || pairs.to[mirror] != pairs.from[pair]) return false;
  }
  return true;
}

SortedEntries sort_entries(Context& context, Pairs pairs, bool trace, Span<int64_t> offsets) {
  if (trace) return sort_entries_of<3>(context, pairs, offsets);
  if (offsets.size > 1 << kPackedNodeBits) return sort_entries_of<2>(context, pairs, offsets);
  return sort_entries_of<1>(context, pairs, offsets);
}

void write_entries(const SortedEntries& entries, int32_t* neighbors, int64_t* source) {
  const int64_t runs = std::ssize(entries.runs);
  std::vector<int64_t> starts(runs + 1);
  for (int64_t run = 0; run < runs; ++run) starts[run + 1] = starts[run] + entries.runs[run].count;
  const auto write = entries.words == 1 ? write_run<1> : entries.words == 2 ? write_run<2> : write_run<3>;
  cpu::parallel_for(runs, runs * kGrain / (starts[runs] + 1), [&](int64_t first, int64_t last) {
    for (int64_t run = first; run < last; ++run) {
      write(entries.runs[run], neighbors + starts[run], source ? source + starts[run] : nullptr);
    }
  });
}

}  // namespace gbd
