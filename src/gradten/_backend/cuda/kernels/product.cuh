// A matrix product of any strides and dtype, for what cuBLAS does not take.

namespace gt {

// A block of 16 x 16 threads makes a 64 x 64 tile of one product, and sums in T. `batch` walks the
// left and the right operand. `matrix` has the sizes (rows, columns, inner), and the operands'
// strides along those. The result is contiguous, and `bias` may be null.
template <class T, class S, int RANK>
DEVICE void product(S* out, const S* left, const S* right, const S* bias,
                    const Walk<RANK, 2>& batch, const Walk<3, 2>& matrix) {
  constexpr int SIDE = 16, EACH = 4, TILE = SIDE * EACH;
  __shared__ T of[2][SIDE][TILE + 1];
  const i64 rows = matrix.sizes[0], columns = matrix.sizes[1], inner = matrix.sizes[2];
  const i64 across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
  const i64 first[2] = {blockIdx.x / across % down * TILE, blockIdx.x % across * TILE};
  const i64 which = blockIdx.x / across / down;
  i64 at[2];
  batch.locate(which, at);
  const S* const operands[2] = {left + at[0], right + at[1]};

  T totals[EACH][EACH] = {};
#pragma unroll 1
  for (i64 start = 0; start < inner; start += SIDE) {
#pragma unroll
    for (int a = 0; a < 2; ++a) {
      // Threads along x read neighbours in memory.
      const bool deep = matrix.strides[a][2] == 1;
      const int k = deep ? threadIdx.x : threadIdx.y;
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
        const int place = i * SIDE + (deep ? threadIdx.y : threadIdx.x);
        const i64 outer = first[a] + place;
        const i64 offset = outer * matrix.strides[a][a] + (start + k) * matrix.strides[a][2];
        const bool inside = outer < matrix.sizes[a] && start + k < inner;
        of[a][k][place] = inside ? convert<T>(operands[a][offset]) : T(0);
      }
    }
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < SIDE; ++k) {
#pragma unroll
      for (int i = 0; i < EACH * EACH; ++i)
        totals[i / EACH][i % EACH] +=
            of[0][k][i / EACH * SIDE + threadIdx.y] * of[1][k][i % EACH * SIDE + threadIdx.x];
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < EACH * EACH; ++i) {
    const i64 row = first[0] + i / EACH * SIDE + threadIdx.y;
    const i64 column = first[1] + i % EACH * SIDE + threadIdx.x;
    if (row >= rows || column >= columns) continue;
    const T total = totals[i / EACH][i % EACH] + (bias ? convert<T>(bias[column]) : T(0));
    out[(which * rows + row) * columns + column] = convert<S>(total);
  }
}

}  // namespace gt
