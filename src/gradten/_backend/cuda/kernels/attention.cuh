// Attention in blocks, so that the scores exist only in registers. It needs tiles.cuh.
//
// Each warp owns 16 queries, and its block reads the keys RUN at a time; in `to_keys` the two swap
// roles. Features are padded to D. The statistics of a query are its largest score, and 1 over the
// sum of exp(score - largest); both are 0 if it sees no key. Nothing is added atomically.

namespace gt {

// The arrays whose strides a call's walk holds. Its sizes are (batch, heads, queries, keys).
enum Role { QUERY, KEY, VALUE, MASK, RESULT, GRADIENT, OF_QUERY, OF_KEY, OF_VALUE, ROLES };

template <class T> DEVICE T masked(T score, bool visible) {
  return visible ? score : -infinity<T>();
}
template <class T, class S> DEVICE T masked(T score, S bias) { return score + widen(bias); }

template <class T> DEVICE T exponential(T x) { return exp2(x * T(1.4426950408889634)); }

template <class Cores, class S, class T, class M, int D, int WARPS, int RUN> struct Attention {
  static constexpr int OWN = 16 * WARPS, THREADS = 32 * WARPS;

  const S *query, *key, *value;
  const M* mask;  // May be null.
  const Walk<4, ROLES>& walk;
  i64 groups, features, value_features;
  bool causal;
  T scale;

  DEVICE int heads() const { return int(walk.sizes[1]); }
  DEVICE int queries() const { return int(walk.sizes[2]); }
  DEVICE int keys() const { return int(walk.sizes[3]); }
  DEVICE int sharing() const { return heads() / int(groups); }
  static DEVICE int warp_row() { return threadIdx.x / 32 * 16; }

  // The matrix of an array for `head`, which counts the query's heads through the whole batch.
  template <Role ROLE, class E> DEVICE Matrix<E> of(E* array, int head) const {
    constexpr bool KEYED = ROLE == KEY || ROLE == VALUE || ROLE == OF_KEY || ROLE == OF_VALUE;
    constexpr bool MATCHED = ROLE == QUERY || ROLE == KEY || ROLE == OF_QUERY || ROLE == OF_KEY;
    const i64 slot = head % heads() / (KEYED ? sharing() : 1);
    return {array + head / heads() * walk.strides[ROLE][0] + slot * walk.strides[ROLE][1],
            walk.strides[ROLE][2], walk.strides[ROLE][3], KEYED ? keys() : queries(),
            ROLE == MASK ? keys() : int(MATCHED ? features : value_features)};
  }

  // The scores of this warp's positions, from `first` on, against those from `start` on. A hidden
  // pair has minus infinity. The warp owns queries, unless BY_KEY.
  template <bool BY_KEY>
  DEVICE void score(T (&scores)[RUN / 8][4], const Staged<S, OWN, D>& owned,
                    const Staged<S, RUN, D>& others, int head, int first, int start) const {
    Cores::with_rows(scores, owned, warp_row(), others);
#pragma unroll
    for (int k = 0; k < RUN / 2; ++k) scores[k / 4][k % 4] *= scale;
    const int last_query = BY_KEY ? start + RUN - 1 : first + 15;
    const int last_key = BY_KEY ? first + 15 : start + RUN - 1;
    if (last_query >= queries() || last_key >= keys() ||
        (causal && last_key > (BY_KEY ? start : first)) || mask) {
      const Matrix<const M> hiding = of<MASK>(mask, head);
#pragma unroll
      for (int k = 0; k < RUN / 2; ++k) {
        const int row = first + row_of(k % 4), column = start + column_of(k / 4, k);
        const int asking = BY_KEY ? column : row, asked = BY_KEY ? row : column;
        T& entry = scores[k / 4][k % 4];
        if (asking >= queries() || asked >= keys() || (causal && asked > asking))
          entry = -infinity<T>();
        else if (mask)
          entry = masked(entry, hiding(asking, asked));
      }
    }
  }

  // A block's head and first query, and the end of the keys that it sees. Later queries see more
  // keys, so they start first.
  struct Task { int head, first, end; };

  DEVICE Task query_task() const {
    const int tiles = (queries() + OWN - 1) / OWN, first = (tiles - 1 - blockIdx.x % tiles) * OWN;
    return {int(blockIdx.x / tiles), first, causal && first + OWN < keys() ? first + OWN : keys()};
  }

  DEVICE void forward(S* result, T* statistics) const {
    __shared__ Staged<S, OWN, D> q;
    __shared__ Staged<S, RUN, D> k, v;
    const Task task = query_task();
    const int first = task.first + warp_row();
    const Matrix<const S> all_keys = of<KEY>(key, task.head), values = of<VALUE>(value, task.head);
    q.template fetch<THREADS>(of<QUERY>(query, task.head), task.first);

    T mixed[D / 8][4] = {}, peaks[2] = {-infinity<T>(), -infinity<T>()}, totals[2] = {};
#pragma unroll 1
    for (int start = 0; start < task.end; start += RUN) {
      k.template fetch<THREADS>(all_keys, start);
      v.template fetch<THREADS>(values, start);
      __syncthreads();
      T weights[RUN / 8][4] = {};
      score<false>(weights, q, k, task.head, first, start);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        T peak = peaks[half];
#pragma unroll
        for (int c = 0; c < RUN / 4; ++c) peak = fmax(peak, weights[c / 2][2 * half + c % 2]);
        peak = across_quad(peak, Larger());
        const T shift = Forward<T, false>::shift(peak), fading = exponential(peaks[half] - shift);
        peaks[half] = peak;
        totals[half] *= fading;
#pragma unroll
        for (int c = 0; c < D / 4; ++c) mixed[c / 2][2 * half + c % 2] *= fading;
#pragma unroll
        for (int c = 0; c < RUN / 4; ++c) {
          T& weight = weights[c / 2][2 * half + c % 2];
          weight = exponential(weight - shift);
          totals[half] += weight;
        }
      }
      Cores::with_weights(mixed, weights, v);
      __syncthreads();
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T total = across_quad(totals[half], Plus());
      totals[half] = total == 0 ? T(0) : 1 / total;
      const int row = first + row_of(2 * half);
      if (lane() % 4 || row >= queries()) continue;
      statistics[2 * i64(task.head) * queries() + row] = Forward<T, false>::shift(peaks[half]);
      statistics[(2 * i64(task.head) + 1) * queries() + row] = totals[half];
    }
    of<RESULT>(result, task.head).write(first, mixed, totals);
  }

  // The gradient at the queries. A query's `drift` is the dot product of its result and the
  // gradient there, and is left in `drifts` for `to_keys`. `pulls` are gradient . value, and
  // `slopes` the gradients at the scores.
  DEVICE void to_queries(S* of_query, T* drifts, const S* gradient, const S* result,
                         const T* statistics) const {
    __shared__ Staged<S, OWN, D> q, g;
    __shared__ Staged<S, RUN, D> k, v;
    const Task task = query_task();
    const int first = task.first + warp_row();
    const Matrix<const S> all_keys = of<KEY>(key, task.head), values = of<VALUE>(value, task.head);
    const Matrix<const S> mixed = of<RESULT>(result, task.head);
    q.template fetch<THREADS>(of<QUERY>(query, task.head), task.first);
    g.template fetch<THREADS>(of<GRADIENT>(gradient, task.head), task.first);
    __syncthreads();

    T peaks[2] = {}, shares[2] = {}, drift[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + row_of(2 * half);
      if (row < queries()) {
        peaks[half] = statistics[2 * i64(task.head) * queries() + row];
        shares[half] = statistics[(2 * i64(task.head) + 1) * queries() + row];
        for (int c = lane() % 4; c < mixed.columns; c += 4)
          drift[half] += widen(g.at[row - task.first][c]) * widen(mixed(row, c));
      }
      drift[half] = across_quad(drift[half], Plus());
      if (lane() % 4 == 0 && row < queries()) drifts[i64(task.head) * queries() + row] = drift[half];
    }

    T sums[D / 8][4] = {};
#pragma unroll 1
    for (int start = 0; start < task.end; start += RUN) {
      k.template fetch<THREADS>(all_keys, start);
      v.template fetch<THREADS>(values, start);
      __syncthreads();
      T slopes[RUN / 8][4] = {}, pulls[RUN / 8][4] = {};
      score<false>(slopes, q, k, task.head, first, start);
      Cores::with_rows(pulls, g, warp_row(), v);
#pragma unroll
      for (int i = 0; i < RUN / 2; ++i) {
        const int j = i / 4, e = i % 4;
        const T weight = exponential(slopes[j][e] - peaks[e / 2]) * shares[e / 2];
        slopes[j][e] = weight * (pulls[j][e] - drift[e / 2]);
      }
      Cores::with_weights(sums, slopes, k);
      __syncthreads();
    }
    of<OF_QUERY>(of_query, task.head).write(first, sums, {scale, scale});
  }

  // A block owns keys of one group, and visits each head that shares them.
  DEVICE void to_keys(S* of_key, S* of_value, const S* gradient, const T* statistics,
                      const T* drifts) const {
    __shared__ Staged<S, OWN, D> k, v;
    __shared__ Staged<S, RUN, D> q, g;
    __shared__ T peaks[RUN], shares[RUN], drift[RUN];
    const int tiles = (keys() + OWN - 1) / OWN, first_head = blockIdx.x / tiles * sharing();
    const int base = blockIdx.x % tiles * OWN, first = base + warp_row();
    k.template fetch<THREADS>(of<KEY>(key, first_head), base);
    v.template fetch<THREADS>(of<VALUE>(value, first_head), base);

    T key_sums[D / 8][4] = {}, value_sums[D / 8][4] = {};
#pragma unroll 1
    for (int head = first_head; head < first_head + sharing(); ++head) {
      const Matrix<const S> asking = of<QUERY>(query, head), pulling = of<GRADIENT>(gradient, head);
#pragma unroll 1
      for (int start = causal ? base : 0; start < queries(); start += RUN) {
        q.template fetch<THREADS>(asking, start);
        g.template fetch<THREADS>(pulling, start);
        if (threadIdx.x < RUN) {
          const int row = start + threadIdx.x;
          const bool inside = row < queries();
          peaks[threadIdx.x] = inside ? statistics[2 * i64(head) * queries() + row] : T(0);
          shares[threadIdx.x] = inside ? statistics[(2 * i64(head) + 1) * queries() + row] : T(0);
          drift[threadIdx.x] = inside ? drifts[i64(head) * queries() + row] : T(0);
        }
        __syncthreads();
        T weights[RUN / 8][4] = {}, slopes[RUN / 8][4] = {};
        score<true>(weights, k, q, head, first, start);
        Cores::with_rows(slopes, v, warp_row(), g);
#pragma unroll
        for (int i = 0; i < RUN / 2; ++i) {
          const int j = i / 4, e = i % 4, c = column_of(j, e);
          weights[j][e] = exponential(weights[j][e] - peaks[c]) * shares[c];
          slopes[j][e] = weights[j][e] * (slopes[j][e] - drift[c]);
        }
        Cores::with_weights(value_sums, weights, g);
        Cores::with_weights(key_sums, slopes, q);
        __syncthreads();
      }
    }
    of<OF_KEY>(of_key, first_head).write(first, key_sums, {scale, scale});
    of<OF_VALUE>(of_value, first_head).write(first, value_sums, {T(1), T(1)});
  }
};

}  // namespace gt
