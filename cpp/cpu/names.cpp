// Finds many strings among many others: an open hash table, probed in blocks behind a prefetch.
//
// A string of under eight bytes is its own key, so most look-ups touch one cache line. A longer one is
// keyed by a hash and compared in full. Hashes are salted, so no file can be made to collide.
#include <bit>
#include <cstring>
#include <random>
#include <string_view>

#include "core/data.hpp"
#include "cpu/parallel.hpp"

namespace gbd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kHashed = uint64_t{1} << 63;
constexpr int64_t kBlock = 64;

std::string_view text(const Strings& strings, int64_t i) {
  const auto* start = reinterpret_cast<const char*>(strings.bytes) + strings.offsets[i];
  return {start, static_cast<size_t>(strings.offsets[i + 1] - strings.offsets[i])};
}

uint64_t mix(uint64_t a, uint64_t b) {
  const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

class NameTable {
 public:
  NameTable(Context& context, Strings names)
      : names_(names),
        mask_(std::bit_ceil(static_cast<uint64_t>(2 * names.count + 2)) - 1),
        slots_(context.scratch<Slot>(mask_ + 1)) {
    std::random_device entropy;
    salt_ = uint64_t{entropy()} << 32 | entropy();
    std::fill_n(slots_, mask_ + 1, Slot{0, -1});
    probe_all(names, [](int64_t i, uint64_t key, Slot& slot) {
      if (slot.position < 0) slot = {key, static_cast<int32_t>(i)};
    });
  }

  void find(const Strings& queries, int32_t* positions) const {
    probe_all(queries, [=](int64_t i, uint64_t, const Slot& slot) { positions[i] = slot.position; });
  }

 private:
  struct Slot {
    uint64_t key;
    int32_t position;
  };

  uint64_t key_of(const Strings& strings, int64_t i) const {
    const std::string_view name = text(strings, i);
    uint64_t word = 0;
    if (name.size() < 8) {
      if (strings.offsets[i] + int64_t{8} <= strings.byte_count) {
        std::memcpy(&word, name.data(), 8);
      } else if (!name.empty()) {
        std::memcpy(&word, name.data(), name.size());
      }
      return (word & ((uint64_t{1} << 8 * name.size()) - 1)) | uint64_t{name.size()} << 56;
    }
    uint64_t hash = mix(salt_ ^ name.size(), 0x9e3779b97f4a7c15);
    for (size_t at = 0; at < name.size(); at += 8) {
      std::memcpy(&word, name.data() + std::min(at, name.size() - 8), 8);
      hash = mix(hash ^ word, 0x9e3779b97f4a7c15);
    }
    return hash | kHashed;
  }

  // Visits each string's slot, or the empty one where it would go.
  template <class Visit>
  void probe_all(const Strings& strings, const Visit& visit) const {
    for (int64_t first = 0; first < strings.count; first += kBlock) {
      const int64_t count = std::min(kBlock, strings.count - first);
      uint64_t keys[kBlock], homes[kBlock];
      for (int64_t i = 0; i < count; ++i) {
        keys[i] = key_of(strings, first + i);
        homes[i] = mix(mix(keys[i] ^ salt_, 0x9e3779b97f4a7c15), 0xd1b54a32d192ed03) & mask_;
        __builtin_prefetch(slots_ + homes[i]);
      }
      for (int64_t i = 0; i < count; ++i) {
        const auto matches = [&](const Slot& slot) {
          return slot.key == keys[i] &&
                 (keys[i] < kHashed || text(names_, slot.position) == text(strings, first + i));
        };
        uint64_t at = homes[i];
        while (slots_[at].position >= 0 && !matches(slots_[at])) at = (at + 1) & mask_;
        visit(first + i, keys[i], slots_[at]);
      }
    }
  }

  Strings names_;
  uint64_t mask_;
  Slot* slots_;
  uint64_t salt_;
};

}  // namespace

void find_names(Context& context, Strings names, const std::vector<Strings>& queries, int32_t* positions) {
  const NameTable table(context, names);
  std::vector<int64_t> starts{0};
  for (const Strings& chunk : queries) starts.push_back(starts.back() + chunk.count);
  const int64_t chunks = std::ssize(queries);
  cpu::parallel_for(chunks, chunks * 16384 / (starts.back() + 1), [&](int64_t first, int64_t last) {
    for (int64_t chunk = first; chunk < last; ++chunk) table.find(queries[chunk], positions + starts[chunk]);
  });
}

}  // namespace gbd
