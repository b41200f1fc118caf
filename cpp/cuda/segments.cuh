// Reductions over the entries of each row, a result for each column, in an order that the shapes decide.
//
// A team of lanes takes up to 32 columns. A crew of teams shares a row's entries, and is as large as the mean
// row needs. A row that is long even for a crew would keep it busy while the device idles, so the whole block
// is that row's crew.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/team.cuh"

namespace gbd::gpu {

struct Sum {
  using Value = float;
  __device__ static float identity() { return 0; }
  __device__ static float combine(float a, float b) { return a + b; }
};

// Of columns that are each a packet wide.
struct PacketSum {
  using Value = Packet<float>;
  __device__ static Value identity() { return {}; }
  __device__ static Value combine(Value a, Value b) {
    for (int i = 0; i < Value::kSize; ++i) a.values[i] += b.values[i];
    return a;
  }
};

struct Maximum {
  using Value = float;
  __device__ static float identity() { return -INFINITY; }
  __device__ static float combine(float a, float b) { return fmaxf(a, b); }
};

// Rows of equal length that cover all entries. It stands in for a Csr.
struct EvenRows {
  struct Offsets {
    int64_t length;
    int64_t total;

    __device__ int64_t operator[](int64_t row) const { return row * length < total ? row * length : total; }
  };

  EvenRows(int64_t length, int64_t total)
      : offsets{length, total}, rows(std::max<int64_t>(ceil_div(total, length), 1)), entries(total) {}

  Offsets offsets;
  int64_t rows;
  int64_t entries;
};

// The lanes of a team and the teams of a crew, as powers of two.
struct Crews {
  int log2_lanes;
  int log2_teams;

  static Crews of(int64_t mean_entries, int64_t columns, int value_bytes) {
    constexpr int64_t kEntriesPerTeam = 8, kSectorBytes = 32;
    const auto floor_log2 = [](int64_t n) { return std::bit_width(static_cast<uint64_t>(n)) - 1; };
    const int64_t wanted_teams = std::clamp<int64_t>(mean_entries / kEntriesPerTeam, 1, kBlock);
    // Teams get narrower to make room for more of them, but still use all of each sector that they load.
    const int64_t widest = std::clamp<int64_t>(kBlock / wanted_teams, kSectorBytes / value_bytes, kWarp);
    const int log2_lanes = floor_log2(std::min(2 * columns - 1, widest));
    return {log2_lanes, static_cast<int>(floor_log2(std::min<int64_t>(wanted_teams, kBlock >> log2_lanes)))};
  }

  GBD_SHARED int lanes() const { return 1 << log2_lanes; }
  GBD_SHARED int teams() const { return 1 << log2_teams; }
  GBD_SHARED int in_block() const { return kBlock >> log2_lanes >> log2_teams; }
};

// Combines the values of a crew's teams, and gives its first team the result. The whole block calls it.
template <class Reduction, class Value>
__device__ Value combine_teams(Value value, int lanes, int teams) {
  __shared__ Value parts[kBlock];
  const int place = threadIdx.x & (lanes * teams - 1);
  for (int half = lanes * teams / 2; half >= lanes; half /= 2) {
    if (half <= place && place < 2 * half) parts[threadIdx.x] = value;
    __syncthreads();
    if (place < half) value = Reduction::combine(value, parts[threadIdx.x + half]);
  }
  return value;
}

template <class Reduction, int InFlight, class Offsets, class Term, class Finish>
__global__ void __launch_bounds__(kBlock)
    reduce_segments(Offsets offsets, int64_t rows, int columns, Crews crews, Term term, Finish finish) {
  constexpr int64_t kLongShare = 64;  // entries for each team
  const int lanes = crews.lanes(), strips = (columns + lanes - 1) >> crews.log2_lanes;
  const int column = blockIdx.x % strips * lanes + (threadIdx.x & (lanes - 1));
  const int team_in_block = threadIdx.x >> crews.log2_lanes;
  const int64_t first_row = int64_t{blockIdx.x / strips} * crews.in_block();
  const int64_t own_row = first_row + (team_in_block >> crews.log2_teams);
  const auto is_long = [&](int64_t row) {
    return row < rows && offsets[row + 1] - offsets[row] > kLongShare * crews.teams();
  };
  const auto reduce = [&](int64_t row, bool wanted, int teams) {
    using Value = typename Reduction::Value;
    const int team = team_in_block & (teams - 1);
    const bool works = wanted && column < columns;
    Value value = Reduction::identity();
    const int64_t begin = works ? offsets[row] + team : 0, end = works ? offsets[row + 1] : 0;
#pragma unroll 1
    for (int64_t first = begin; first < end; first += InFlight * teams) {
      // A branch would make each load wait for the one before, so a place past the end repeats the first.
      Value terms[InFlight];
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        terms[i] = term(row, first + i * teams < end ? first + i * teams : first, column);
      }
#pragma unroll
      for (int i = 0; i < InFlight; ++i) {
        if (first + i * teams < end) value = Reduction::combine(value, terms[i]);
      }
    }
    value = combine_teams<Reduction>(value, lanes, teams);
    if (works && team == 0) finish(row, column, value);
  };

  const bool own_is_long = is_long(own_row);
  reduce(own_row, own_row < rows && !own_is_long, crews.teams());
  if (!__syncthreads_or(own_is_long)) return;
  for (int64_t row = first_row; row < first_row + crews.in_block(); ++row) {
    if (!is_long(row)) continue;  // the same for the whole block
    reduce(row, true, kBlock >> crews.log2_lanes);
    __syncthreads();  // the parts are read before the next row's are written
  }
}

// How many terms a lane loads at once. One that writes is called exactly once for each entry and column.
inline constexpr int kTermWrites = 1, kTermOnlyReads = 4;

// Reduces term(row, entry, column) over each row's entries, and calls finish(row, column, result).
template <class Reduction, int InFlight = kTermOnlyReads, class Pattern, class Term, class Finish>
void reduce_rows(Context& context, const Pattern& pattern, int64_t columns, Term term, Finish finish) {
  if (columns > INT32_MAX - kWarp) throw std::length_error("a matrix has too many columns for CUDA");
  if (pattern.rows == 0 || columns == 0) return;
  const Crews crews = Crews::of(pattern.entries / pattern.rows, columns, sizeof(typename Reduction::Value));
  launch(context, reduce_segments<Reduction, InFlight, decltype(Pattern::offsets), Term, Finish>,
         ceil_div(pattern.rows, crews.in_block()) * ceil_div(columns, crews.lanes()), kBlock, pattern.offsets,
         pattern.rows, static_cast<int>(columns), crews, term, finish);
}

}  // namespace gbd::gpu
