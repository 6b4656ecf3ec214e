// Softmax, its logarithm and their gradients, on contiguous arrays of S, computed in T.
//
// An operation (Forward or Backward) says how a row is summarised and then rewritten. A traversal
// (in_registers, long_rows or columns) says which thread visits which element. Every traversal
// writes an element from the thread that read it last, so the result may overwrite an input.

namespace gt {

// Combines `value` over the threads along x, and gives each of them the result. blockDim.x is a
// power of two up to 32, or else a multiple of 32 with blockDim.y of 1. All threads must call.
template <class T, class Combine> DEVICE T across_row(T value, T neutral, Combine combine) {
  for (int step = (blockDim.x < 32 ? blockDim.x : 32) / 2; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffffu, value, step));
  if (blockDim.x <= 32) return value;

  __shared__ T of_warp[32];
  const u32 lane = threadIdx.x % 32;
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = lane < blockDim.x / 32 ? of_warp[lane] : neutral;
  __syncthreads();
#pragma unroll
  for (int step = 16; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(0xffffffffu, value, step));
  return value;
}

// The same over the threads along y, of which there are a power of two.
template <class T, class Combine> DEVICE T down_column(T value, Combine combine) {
  __shared__ T of_thread[1024];
  const u32 self = threadIdx.y * blockDim.x + threadIdx.x;
  of_thread[self] = value;
  __syncthreads();
  for (u32 step = blockDim.y / 2; step > 0; step /= 2) {
    if (threadIdx.y < step)
      of_thread[self] = combine(of_thread[self], of_thread[self + step * blockDim.x]);
    __syncthreads();
  }
  value = of_thread[threadIdx.x];
  __syncthreads();
  return value;
}

struct Larger {
  template <class T> DEVICE T operator()(T a, T b) const { return fmax(a, b); }
};

struct Plus {
  template <class T> DEVICE T operator()(T a, T b) const { return a + b; }
};

struct AcrossRow {
  template <class T> static DEVICE T max(T x) { return across_row(x, -infinity<T>(), Larger()); }
  template <class T> static DEVICE T sum(T x) { return across_row(x, T(0), Plus()); }
};

struct DownColumn {
  template <class T> static DEVICE T max(T x) { return down_column(x, Larger()); }
  template <class T> static DEVICE T sum(T x) { return down_column(x, Plus()); }
};

// A row with a NaN, with +inf or with nothing but -inf becomes NaN throughout. `fmax` skips a NaN,
// but the sum keeps it.
template <class T_, bool LOG> struct Forward {
  typedef T_ T;
  static constexpr int INPUTS = 1;
  struct Item { T of[INPUTS]; };
  static DEVICE T padding() { return -infinity<T>(); }

  T peak = -infinity<T>();
  T total = 0;  // The sum of exp(x - peak). `share` turns it into a factor or a shift.

  // While all that was seen is -inf, subtracting the peak would make a NaN too early.
  static DEVICE T shift(T peak) { return peak == -infinity<T>() ? T(0) : peak; }

  template <int N> DEVICE void absorb(const Item (&items)[N]) {
    const T before = peak;
#pragma unroll
    for (int k = 0; k < N; ++k) peak = fmax(peak, items[k].of[0]);
    T part = 0;
#pragma unroll
    for (int k = 0; k < N; ++k) part += exp(items[k].of[0] - shift(peak));
    total = total * exp(before - shift(peak)) + part;
  }

  template <class Team> DEVICE void share() {
    const T old_peak = peak;
    peak = Team::max(old_peak);
    total = Team::sum(total * exp(old_peak - peak));
    total = LOG ? log(total) : 1 / total;
  }

  DEVICE T result(Item x) const {
    return LOG ? (x.of[0] - peak) - total : exp(x.of[0] - peak) * total;
  }

  // With the whole row at hand, one exponential for each element is enough.
  template <int N> DEVICE void rewrite(Item (&items)[N]) {
#pragma unroll
    for (int k = 0; k < N; ++k) peak = fmax(peak, items[k].of[0]);
    peak = AcrossRow::max(peak);
#pragma unroll
    for (int k = 0; k < N; ++k) {
      const T shifted = items[k].of[0] - peak, weight = exp(shifted);
      total += weight;
      items[k].of[0] = LOG ? shifted : weight;
    }
    total = AcrossRow::sum(total);
    total = LOG ? log(total) : 1 / total;
#pragma unroll
    for (int k = 0; k < N; ++k)
      items[k].of[0] = LOG ? items[k].of[0] - total : items[k].of[0] * total;
  }
};

// The inputs are the gradient at the result, and the result.
template <class T_, bool LOG> struct Backward {
  typedef T_ T;
  static constexpr int INPUTS = 2;
  struct Item { T of[INPUTS]; };
  static DEVICE T padding() { return 0; }

  T total = 0;

  template <int N> DEVICE void absorb(const Item (&items)[N]) {
    T part = 0;
#pragma unroll
    for (int k = 0; k < N; ++k) part += LOG ? items[k].of[0] : items[k].of[0] * items[k].of[1];
    total += part;
  }

  template <class Team> DEVICE void share() { total = Team::sum(total); }

  DEVICE T result(Item x) const {
    return LOG ? x.of[0] - exp(x.of[1]) * total : x.of[1] * (x.of[0] - total);
  }

  template <int N> DEVICE void rewrite(Item (&items)[N]) {
    absorb(items);
    share<AcrossRow>();
#pragma unroll
    for (int k = 0; k < N; ++k) items[k].of[0] = result(items[k]);
  }
};

// One thread's PACKS packs of N elements. Pack p starts at first + p * step, and is there if
// p * step is less than `reach`. All are read before any is used, to keep many loads in flight.
// A 32-bit Step, where it is enough, saves registers.
template <class Op, class S, int N, int PACKS, class Step> struct Tile {
  typename Op::Item items[PACKS * N];

  static DEVICE Step reach(i64 rest, Step step) {
    return rest < PACKS * step ? Step(rest) : PACKS * step;
  }

  DEVICE void read(const S* const* inputs, i64 first, Step step, Step reach) {
    Pack<S, N> packs[PACKS][Op::INPUTS] = {};
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
      for (int i = 0; i < Op::INPUTS; ++i)
        if (p * step < reach) packs[p][i] = load<N>((inputs[i] + first) + p * step);
    }
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
      for (int k = 0; k < N; ++k) {
#pragma unroll
        for (int i = 0; i < Op::INPUTS; ++i)
          items[p * N + k].of[i] = p * step < reach ? widen(packs[p][i].at[k]) : Op::padding();
      }
    }
  }

  DEVICE void write(S* out, i64 first, Step step, Step reach) const {
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
      Pack<S, N> pack;
#pragma unroll
      for (int k = 0; k < N; ++k) pack.at[k] = convert<S>(items[p * N + k].of[0]);
      if (p * step < reach) store((out + first) + p * step, pack);
    }
  }

  // The first and the second pass over elements that do not fit in one tile.
  DEVICE void summarise(Op& op, const S* const* inputs, i64 first, Step step, i64 end) {
#pragma unroll 1
    for (; first < end; first += PACKS * step) {
      read(inputs, first, step, reach(end - first, step));
      op.absorb(items);
    }
  }

  DEVICE void finish(const Op& op, S* out, const S* const* inputs, i64 first, Step step, i64 end) {
#pragma unroll 1
    for (; first < end; first += PACKS * step) {
      read(inputs, first, step, reach(end - first, step));
#pragma unroll
      for (int k = 0; k < PACKS * N; ++k) items[k].of[0] = op.result(items[k]);
      write(out, first, step, reach(end - first, step));
    }
  }
};

// Rows that fit in their threads' registers are read once. N divides `length`.
template <class Op, int N, int PACKS, class S>
DEVICE void in_registers(S* out, const S* const* inputs, i64 rows, i64 length, i64) {
  const i64 row = global_row(), first = row * length + threadIdx.x * N;
  // Threads past the last row get an empty one, since the shuffles need whole warps.
  const int step = blockDim.x * N, reach = row < rows ? int(length) - int(threadIdx.x) * N : 0;
  Tile<Op, S, N, PACKS, int> tile;
  tile.read(inputs, first, step, reach);
  Op().rewrite(tile.items);
  tile.write(out, first, step, reach);
}

// A block reads its row twice. A row of any length is moved in aligned packs, except for fewer
// than N elements at each end.
template <class Op, int N, int PACKS, class S>
DEVICE void long_rows(S* out, const S* const* inputs, i64, i64 length, i64) {
  const i64 start = blockIdx.x * length, end = start + length;
  const i64 body = (start + N - 1) / N * N, tail = end / N * N;
  const i64 first = body + threadIdx.x * N;
  const int step = blockDim.x * N;
  const bool in_head = threadIdx.x < N;
  const i64 stray = in_head ? start + threadIdx.x : tail + (threadIdx.x - N);
  const i64 stray_end = in_head ? body : end;

  Op op;
  Tile<Op, S, N, PACKS, int> tile;
  Tile<Op, S, 1, 1, int> single;
  if (N > 1) single.summarise(op, inputs, stray, step, stray_end);
  tile.summarise(op, inputs, first, step, tail);
  op.template share<AcrossRow>();
  if (N > 1) single.finish(op, out, inputs, stray, step, stray_end);
  tile.finish(op, out, inputs, first, step, tail);
}

// The middle axis of [outer, length, inner]. Threads along x take neighbouring columns, so that
// their loads coalesce, and threads along y share a column. N is 1.
template <class Op, int N, int PACKS, class S>
DEVICE void columns(S* out, const S* const* inputs, i64 count, i64 length, i64 inner) {
  const i64 column = global_x(), start = column / inner * length * inner + column % inner;
  const i64 end = column < count ? start + length * inner : start;
  const i64 first = start + threadIdx.y * inner, step = blockDim.y * inner;
  Op op;
  Tile<Op, S, N, PACKS, i64> tile;
  tile.summarise(op, inputs, first, step, end);
  op.template share<DownColumn>();
  tile.finish(op, out, inputs, first, step, end);
}

}  // namespace gt
