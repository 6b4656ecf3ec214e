// Cross entropy of contiguous logits of S, computed in T. It needs softmax.cuh and indexing.cuh.

namespace gt {

// A row of any length. It is moved in aligned packs of N, except for fewer than N elements at each
// end, by at least 2 * N threads. A row that is not `wanted` counts as empty.
template <class Op, class S, int N, int PACKS> struct Logits {
  typedef typename Op::T T;
  i64 first, tail, stray, stray_end;
  int step;
  Op op;

  DEVICE Logits(i64 start, i64 length, bool wanted) {
    const i64 end = wanted ? start + length : start, aligned = (start + N - 1) / N * N;
    const i64 body = aligned < end ? aligned : end;
    tail = end / N * N > body ? end / N * N : body;
    first = body + threadIdx.x * N;
    step = blockDim.x * N;
    stray = threadIdx.x < N ? start + threadIdx.x : tail + (threadIdx.x - N);
    stray_end = threadIdx.x < N ? body : end;
  }

  DEVICE void summarise(const S* x) {
    Tile<Op, S, 1, 1, int>().summarise(op, &x, stray, step, stray_end);
    Tile<Op, S, N, PACKS, int>().summarise(op, &x, first, step, tail);
    op.template share<AcrossRow>();
  }

  // Writes `share` times the softmax, less 1 at the offset `target`; or zeros.
  template <int WIDTH, int COUNT>
  DEVICE void write_gradient(S* out, const S* x, i64 from, i64 end, i64 target, T share,
                             bool counted) const {
    Tile<Op, S, WIDTH, COUNT, int> tile;
#pragma unroll 1
    for (; from < end; from += COUNT * step) {
      const int reach = tile.reach(end - from, step);
      const int ahead = u64(target - from) < u64(reach) ? int(target - from) : -1;
      tile.read(&x, from, step, reach);
#pragma unroll
      for (int k = 0; k < COUNT * WIDTH; ++k) {
        const T slope = op.result(tile.items[k]) - T(k / WIDTH * step + k % WIDTH == ahead);
        tile.items[k].of[0] = counted ? slope * share : T(0);
      }
      tile.write(out, from, step, reach);
    }
  }
};

// Each row's loss, which is 0 if its label is ignored or out of range.
template <int N, int PACKS, class T, class S>
DEVICE void row_losses(T* losses, const S* x, const i64* labels, i64 rows, i64 length, i64 ignored,
                       i64* fault, i64 operation) {
  const i64 row = global_row(), label = row < rows ? labels[row] : ignored;
  const bool counted = label != ignored && in_range(label, length, fault, operation);
  Logits<Forward<T, true>, S, N, PACKS> logits(row * length, length, counted);
  logits.summarise(x);
  if (threadIdx.x == 0 && row < rows)
    losses[row] = counted ? -logits.op.result({{widen(x[row * length + label])}}) : T(0);
}

// One block sums `terms`, and for a mean divides by the number of labels that count. That gives
// the loss from the rows' losses, and each row's share from the gradient at the loss.
template <class Out, class In>
DEVICE void per_label(Out* out, const In* terms, const i64* labels, i64 count, i64 rows,
                      i64 ignored, bool mean) {
  double total = 0, counted = 0;
  for (i64 term = threadIdx.x; term < count; term += blockDim.x) total += widen(terms[term]);
  for (i64 row = threadIdx.x; mean && row < rows; row += blockDim.x)
    counted += labels[row] != ignored;
  total = AcrossRow::sum(total);
  counted = AcrossRow::sum(counted);
  if (threadIdx.x == 0) *out = convert<Out>(mean ? total / counted : total);
}

template <int N, int PACKS, class T, class S>
DEVICE void logit_gradients(S* out, const T* share, const S* x, const i64* labels, i64 rows,
                            i64 length, i64 ignored) {
  const i64 row = global_row(), label = row < rows ? labels[row] : ignored;
  const bool counted = label != ignored && u64(label) < u64(length);
  const i64 target = row * length + (counted ? label : 0);
  Logits<Forward<T, false>, S, N, PACKS> logits(row * length, length, row < rows);
  logits.summarise(x);
  logits.template write_gradient<1, 1>(out, x, logits.stray, logits.stray_end, target, *share,
                                       counted);
  logits.template write_gradient<N, PACKS>(out, x, logits.first, logits.tail, target, *share,
                                           counted);
}

}  // namespace gt
