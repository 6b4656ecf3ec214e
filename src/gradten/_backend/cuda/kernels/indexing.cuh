// Kernels that take indices from an array. A bad index is recorded and never followed.

namespace gt {

// `fault` holds the operation's code (0 while all is well), the index and the size. The first
// thread to claim it fills it in, so the three belong together.
DEVICE bool in_range(i64 index, i64 size, i64* fault, i64 operation) {
  if (u64(index) < u64(size)) return true;
  if (atomicCAS(reinterpret_cast<u64*>(fault), u64(0), u64(operation)) == 0) {
    fault[1] = index;
    fault[2] = size;
  }
  return false;
}

DEVICE void accumulate(float* total, float x) { atomicAdd(total, x); }
DEVICE void accumulate(double* total, double x) { atomicAdd(total, x); }
DEVICE void accumulate(i64* total, i64 x) { atomicAdd(reinterpret_cast<u64*>(total), u64(x)); }

// Rows are moved as words of BYTES bytes, whatever they hold. `width` and the strides count words.
template <int BYTES, int BATCH, class Index>
DEVICE void embedding(void* out, const void* weight, const Index* indices, i64 lookups, i64 rows,
                      i64 width, i64 row_stride, i64 column_stride, i64* fault, i64 operation) {
  typedef typename Bits<BYTES>::Type Word;
  const i64 lookup = global_row();
  if (lookup >= lookups) return;
  const i64 row = indices[lookup];
  const bool found = in_range(row, rows, fault, operation);
  const Word* from = static_cast<const Word*>(weight) + (found ? row * row_stride : 0);
  Word* to = static_cast<Word*>(out) + lookup * width;

#pragma unroll 1
  for (i64 first = threadIdx.x; first < width; first += BATCH * blockDim.x) {
    Word words[BATCH] = {};
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 column = first + k * blockDim.x;
      if (found && column < width) words[k] = from[column * column_stride];
    }
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 column = first + k * blockDim.x;
      if (column < width) to[column] = words[k];
    }
  }
}

// `totals` starts as zeros. So does `counts`, which gets each row's lookups unless it is null.
template <int BATCH, class T, class S, class Index>
DEVICE void embedding_backward(T* totals, i64* counts, const S* gradient, const Index* indices,
                               i64 lookups, i64 rows, i64 width, i64 row_stride, i64 column_stride,
                               i64 padding_row, i64* fault, i64 operation) {
  const i64 lookup = global_row();
  if (lookup >= lookups) return;
  const i64 row = indices[lookup];
  if (!in_range(row, rows, fault, operation) || row == padding_row) return;
  if (counts && threadIdx.x == 0) accumulate(counts + row, i64(1));
  const S* from = gradient + lookup * row_stride;

#pragma unroll 1
  for (i64 first = threadIdx.x; first < width; first += BATCH * blockDim.x) {
    S values[BATCH] = {};
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 column = first + k * blockDim.x;
      if (column < width) values[k] = from[column * column_stride];
    }
#pragma unroll
    for (int k = 0; k < BATCH; ++k) {
      const i64 column = first + k * blockDim.x;
      if (column < width) accumulate(totals + row * width + column, convert<T>(values[k]));
    }
  }
}

// The walk covers the result, the index and `x`, whose stride on the axis is `stride`.
template <class S, class Index, int RANK>
DEVICE void gather(S* out, const Index* index, const S* x, const Walk<RANK, 3>& walk, i64 count,
                   i64 size, i64 stride, i64* fault, i64 operation) {
  if (global_x() >= count) return;
  i64 at[3];
  walk.locate(global_x(), at);
  const i64 chosen = index[at[1]];
  out[at[0]] = in_range(chosen, size, fault, operation) ? x[at[2] + chosen * stride] : S();
}

// The adjoint: the walk covers the source, the index and the totals, which start as zeros.
template <class S, class Index, class T, int RANK>
DEVICE void scatter_add(const S* source, const Index* index, T* totals, const Walk<RANK, 3>& walk,
                        i64 count, i64 size, i64 stride, i64* fault, i64 operation) {
  if (global_x() >= count) return;
  i64 at[3];
  walk.locate(global_x(), at);
  const i64 chosen = index[at[1]];
  if (in_range(chosen, size, fault, operation))
    accumulate(totals + at[2] + chosen * stride, convert<T>(source[at[0]]));
}

}  // namespace gt
