// Finds many strings among many others, in a hash table whose buckets are cache lines.
//
// A string of up to 11 bytes is its own key, so its look-up reads one line, without a branch that is hard
// to predict. A longer one is keyed by a hash and then compared in full. Look-ups go in blocks, a step at a
// time, so that their cache misses overlap. Hashes are salted, so no file can be made to collide.
#include <algorithm>
#include <bit>
#include <cstring>
#include <random>
#include <string_view>

#include "core/data.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kInlineBytes = 11;
constexpr uint32_t kHashed = 0xff000000;
constexpr int kWays = 4;
constexpr int64_t kBlock = 256;

std::string_view text(const Strings& strings, int64_t i) {
  const auto* start = reinterpret_cast<const char*>(strings.bytes) + strings.offsets[i];
  return {start, static_cast<size_t>(strings.offsets[i + 1] - strings.offsets[i])};
}

uint64_t mix(uint64_t a, uint64_t b) {
  const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// The first eight bytes; then three more under the length, or kHashed.
struct Key {
  uint64_t head;
  uint32_t tail;
};

// Ways fill in order. `places` holds positions plus one, so that zeros are an empty bucket.
struct alignas(64) Bucket {
  uint64_t heads[kWays];
  uint32_t tails[kWays];
  uint32_t places[kWays];

  // The last position with that key, or -1.
  int32_t position(Key key) const {
    uint32_t place = 0;
    for (int way = 0; way < kWays; ++way) {
      place = std::max(place, places[way] & -uint32_t((heads[way] == key.head) & (tails[way] == key.tail)));
    }
    return static_cast<int32_t>(place) - 1;
  }
};

class NameTable {
 public:
  NameTable(Context& context, Strings names) : names_(names), size_(names.count * 3 / 4 + 1) {
    const auto memory = reinterpret_cast<uintptr_t>(context.scratch<Bucket>(size_ + 1));
    buckets_ = reinterpret_cast<Bucket*>(ceil_div(memory, sizeof(Bucket)) * sizeof(Bucket));
    cpu::parallel_for(size_, 1 << 14,
                      [&](int64_t from, int64_t to) { std::fill(buckets_ + from, buckets_ + to, Bucket{}); });
    std::random_device entropy;
    for (uint64_t& salt : salts_) salt = uint64_t{entropy()} << 32 | entropy();
    for_each_block(names, [&](int64_t first, int64_t count, const Key* keys, Bucket* const* homes) {
      for (int64_t i = 0; i < count; ++i) {
        const auto [bucket, way] = probe(homes[i], keys[i], text(names, first + i));
        if (bucket->places[way]) continue;
        bucket->heads[way] = keys[i].head;
        bucket->tails[way] = keys[i].tail;
        bucket->places[way] = static_cast<uint32_t>(first + i + 1);
      }
    });
  }

  void find(const Strings& queries, int32_t* positions) const {
    for_each_block(queries, [&](int64_t first, int64_t count, const Key* keys, Bucket* const* homes) {
      int32_t* found = positions + first;
      bool hashed = false;
      for (int64_t i = 0; i < count; ++i) {
        found[i] = homes[i]->position(keys[i]);
        hashed |= keys[i].tail == kHashed;
        __builtin_prefetch(homes[i] + (found[i] < 0));  // where a full bucket overflows to
      }
      if (hashed) {
        for (int64_t i = 0; i < count; ++i) __builtin_prefetch(names_.offsets + std::max(found[i], 0));
        for (int64_t i = 0; i < count; ++i) {
          if (found[i] >= 0) __builtin_prefetch(names_.bytes + names_.offsets[found[i]]);
        }
      }
      for (int64_t i = 0; i < count; ++i) {
        if (found[i] >= 0 && (keys[i].tail != kHashed || text(names_, found[i]) == text(queries, first + i)))
          continue;
        const auto [bucket, way] = probe(homes[i], keys[i], text(queries, first + i));
        found[i] = static_cast<int32_t>(bucket->places[way]) - 1;
      }
    });
  }

 private:
  Key key_of(const Strings& strings, int64_t i) const {
    const std::string_view name = text(strings, i);
    if (name.size() > kInlineBytes) {
      uint64_t hash = salts_[0] ^ name.size(), word;
      for (size_t at = 0; at < name.size(); at += 8) {
        std::memcpy(&word, name.data() + std::min(at, name.size() - 8), 8);
        hash = mix(hash ^ word, salts_[1]) + hash;
      }
      return {hash, kHashed};
    }
    unsigned __int128 bytes = 0;
    if (strings.offsets[i] + int64_t{16} <= strings.byte_count) {
      std::memcpy(&bytes, name.data(), 16);
      bytes &= (static_cast<unsigned __int128>(1) << 8 * name.size()) - 1;
    } else {
      for (size_t at = name.size(); at-- > 0;) bytes = bytes << 8 | static_cast<unsigned char>(name[at]);
    }
    return {static_cast<uint64_t>(bytes),
            static_cast<uint32_t>(bytes >> 64) | static_cast<uint32_t>(name.size()) << 24};
  }

  // Visits the keys and the home buckets of a block of strings at a time.
  template <class Visit>
  void for_each_block(const Strings& strings, const Visit& visit) const {
    for (int64_t first = 0; first < strings.count; first += kBlock) {
      const int64_t count = std::min(kBlock, strings.count - first);
      Key keys[kBlock];
      Bucket* homes[kBlock];
      for (int64_t i = 0; i < count; ++i) {
        keys[i] = key_of(strings, first + i);
        const uint64_t hash =
            mix(mix(keys[i].head ^ salts_[0], keys[i].tail ^ salts_[1]), 0x9e3779b97f4a7c15);
        homes[i] = buckets_ + ((hash >> 32) * size_ >> 32);
        __builtin_prefetch(homes[i]);
      }
      visit(first, count, keys, homes);
    }
  }

  // Where the name is, or the empty way where it would go.
  std::pair<Bucket*, int> probe(Bucket* bucket, Key key, std::string_view name) const {
    for (;; bucket = bucket + 1 == buckets_ + size_ ? buckets_ : bucket + 1) {
      for (int way = 0; way < kWays; ++way) {
        const uint32_t place = bucket->places[way];
        if (!place) return {bucket, way};
        if (bucket->heads[way] != key.head || bucket->tails[way] != key.tail) continue;
        if (key.tail != kHashed || text(names_, place - 1) == name) return {bucket, way};
      }
    }
  }

  Strings names_;
  int64_t size_;
  Bucket* buckets_;
  uint64_t salts_[2];
};

// The value of up to eight digits with no leading zero, so that equal values mean equal text; else -1.
int32_t decimal_value(const Strings& strings, int64_t i) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  const std::string_view name = text(strings, i);
  if (name.size() - 1 >= 8 || (name[0] == '0' && name.size() > 1)) return -1;
  uint64_t digits = 0;
  if (strings.offsets[i] + int64_t{8} <= strings.byte_count) {
    std::memcpy(&digits, name.data(), 8);
  } else {
    std::memcpy(&digits, name.data(), name.size());
  }
  digits = (digits ^ '0' * kOnes) << 8 * (8 - name.size());
  if ((digits | (digits + 6 * kOnes)) & 0xf0 * kOnes) return -1;
  digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
  return static_cast<int32_t>(digits * 10000 + (digits >> 32));
}

// For names that are row numbers, or nearly: an array a tenth the size of a hash table.
class NumberTable {
 public:
  explicit NumberTable(Strings names) {
    for (int64_t i = names.count; i-- > 0;) {
      const int64_t value = decimal_value(names, i);
      if (value < 0 || value > 4 * names.count) {
        positions_.clear();
        return;
      }
      if (value + 1 >= std::ssize(positions_)) positions_.resize(value + 2, -1);
      positions_[value] = static_cast<int32_t>(i);
    }
  }

  bool holds_all() const { return !positions_.empty(); }

  void find(const Strings& queries, int32_t* positions) const {
    const auto unknown = static_cast<uint32_t>(positions_.size() - 1);
    for (int64_t i = 0; i < queries.count; ++i) positions[i] = decimal_value(queries, i);
    for (int64_t i = 0; i < queries.count; ++i)
      positions[i] = positions_[std::min<uint32_t>(positions[i], unknown)];
  }

 private:
  std::vector<int32_t> positions_;
};

template <class Table>
void find_all(const Table& table, const std::vector<Strings>& queries, int32_t* positions) {
  std::vector<int64_t> starts{0};
  for (const Strings& chunk : queries) starts.push_back(starts.back() + chunk.count);
  const int64_t chunks = std::ssize(queries);
  cpu::parallel_for(chunks, chunks * 16384 / (starts.back() + 1), [&](int64_t first, int64_t last) {
    for (int64_t chunk = first; chunk < last; ++chunk) table.find(queries[chunk], positions + starts[chunk]);
  });
}

}  // namespace

void find_names(Context& context, Strings names, const std::vector<Strings>& queries, int32_t* positions) {
  if (const NumberTable numbers(names); numbers.holds_all()) return find_all(numbers, queries, positions);
  find_all(NameTable(context, names), queries, positions);
}

}  // namespace gbd
