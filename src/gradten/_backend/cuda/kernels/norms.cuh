// Layer and RMS norm of contiguous rows of S, computed in T. It needs softmax.cuh.

namespace gt {

// One thread's share of a row: PACKS packs of N elements, with zeros beyond the row's end.
template <class T, int N, int PACKS> struct Share {
  static constexpr int SIZE = N * PACKS;
  T at[SIZE];

  static DEVICE int column(int pack) { return (pack * blockDim.x + threadIdx.x) * N; }

  template <class S> DEVICE void read(const S* row, int length) {
    Pack<S, N> packs[PACKS] = {};
#pragma unroll
    for (int p = 0; p < PACKS; ++p)
      if (column(p) < length) packs[p] = load<N>(row + column(p));
#pragma unroll
    for (int k = 0; k < SIZE; ++k) at[k] = widen(packs[k / N].at[k % N]);
  }

  template <int WIDTH = N, class S> DEVICE void write(S* row, int length) const {
#pragma unroll
    for (int first = 0; first < SIZE; first += WIDTH) {
      Pack<S, WIDTH> pack;
#pragma unroll
      for (int k = 0; k < WIDTH; ++k) pack.at[k] = convert<S>(at[first + k]);
      if (column(first / N) < length) store(row + column(first / N) + first % N, pack);
    }
  }

  // Combines each element with that of a vector, unless the vector is null.
  template <class S, class Combine> DEVICE void mix(const S* vector, int length, Combine combine) {
    if (!vector) return;
    Share other;
    other.read(vector, length);
#pragma unroll
    for (int k = 0; k < SIZE; ++k) at[k] = combine(at[k], other.at[k]);
  }

  DEVICE T mean(T count) const {
    T total = 0;
#pragma unroll
    for (int k = 0; k < SIZE; ++k) total += at[k];
    return AcrossRow::sum(total) / count;
  }

  DEVICE T mean_product(const Share& other, T count) const {
    T total = 0;
#pragma unroll
    for (int k = 0; k < SIZE; ++k) total += at[k] * other.at[k];
    return AcrossRow::sum(total) / count;
  }

  // Returns what the deviations were multiplied by. The mean is taken off twice, since far from
  // zero the first one is rounded by more than the spread of the row.
  DEVICE T standardise(int length, T count, bool centred, T eps) {
#pragma unroll 1
    for (int pass = 0; pass < (centred ? 2 : 0); ++pass) {
      const T centre = mean(count);
#pragma unroll
      for (int k = 0; k < SIZE; ++k) at[k] = column(k / N) < length ? at[k] - centre : T(0);
    }
    const T scale = 1 / sqrt(mean_product(*this, count) + eps);
#pragma unroll
    for (int k = 0; k < SIZE; ++k) at[k] = column(k / N) < length ? at[k] * scale : T(0);
    return scale;
  }
};

struct Times {
  template <class T> DEVICE T operator()(T a, T b) const { return a * b; }
};

// `weight` and `bias` may be null. N divides `length`.
template <int N, int PACKS, class S, class T>
DEVICE void normalize(S* out, const S* x, const S* weight, const S* bias, i64 rows, i64 length,
                      bool centred, T eps) {
  // Threads past the last row get an empty one, since the shuffles need whole warps.
  const i64 start = global_row() * length;
  const int size = global_row() < rows ? int(length) : 0;
  Share<T, N, PACKS> row;
  row.read(x + start, size);
  row.standardise(size, T(length), centred, eps);
  row.mix(weight, size, Times());
  row.mix(bias, size, Plus());
  row.write(out + start, size);
}

// Each of `teams` takes `run` rows. Unless `sums` is null, it gets each team's part of the
// gradients at the weight and at the bias, as [2, teams, length].
template <int N, int PACKS, class S, class T>
DEVICE void normalize_backward(S* out, T* sums, const S* gradient, const S* x, const S* weight,
                               i64 rows, i64 length, bool centred, T eps, i64 teams, i64 run) {
  typedef Share<T, N, PACKS> Row;
  const i64 team = global_row();
  Row weight_sums = {}, bias_sums = {};
#pragma unroll 1
  for (i64 row = team * run; row < (team + 1) * run; ++row) {
    const int size = row < rows ? int(length) : 0;
    Row normal, g;
    normal.read(x + row * length, size);
    g.read(gradient + row * length, size);
    const T scale = normal.standardise(size, T(length), centred, eps);
#pragma unroll
    for (int k = 0; k < Row::SIZE; ++k) {
      weight_sums.at[k] += g.at[k] * normal.at[k];
      bias_sums.at[k] += g.at[k];
    }
    g.mix(weight, size, Times());
    const T along = g.mean_product(normal, T(length));
    const T shift = centred ? g.mean(T(length)) : T(0);
#pragma unroll
    for (int k = 0; k < Row::SIZE; ++k)
      g.at[k] = (g.at[k] - shift - normal.at[k] * along) * scale;
    g.write(out + row * length, size);
  }
  if (!sums || team >= teams) return;
  constexpr int WIDTH = N * sizeof(T) > 16 ? 16 / sizeof(T) : N;
  weight_sums.template write<WIDTH>(sums + team * length, int(length));
  bias_sums.template write<WIDTH>(sums + (teams + team) * length, int(length));
}

}  // namespace gt
