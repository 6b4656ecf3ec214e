// Small matrix products by one warp, between shared memory and registers.
//
// A warp holds 16 rows of a result as the tensor cores do: with g = lane / 4 and t = lane % 4,
// entry [j][e] of a lane is row g + 8 * (e / 2), column 8 * j + 2 * t + e % 2.

namespace gt {

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int row_of(int e) { return lane() / 4 + 8 * (e / 2); }
DEVICE int column_of(int j, int e) { return 8 * j + 2 * (lane() % 4) + e % 2; }

// Combines a value over the four lanes that share a row.
template <class T, class Combine> DEVICE T across_quad(T value, Combine combine) {
  value = combine(value, __shfl_xor_sync(0xffffffffu, value, 1));
  return combine(value, __shfl_xor_sync(0xffffffffu, value, 2));
}

// A matrix in global memory.
template <class S> struct Matrix {
  S* data;
  i64 down, across;
  int rows, columns;

  DEVICE S& operator()(int row, int column) const { return data[row * down + column * across]; }

  template <int N> DEVICE bool is_packed() const {
    return across == 1 && columns % N == 0 && down % N == 0 && u64(data) % (N * sizeof(S)) == 0;
  }

  // Writes a warp's 16 rows, the first eight times `factors[0]` and the others times `factors[1]`.
  template <class T, int J>
  DEVICE void write(int first, const T (&values)[J][4], const T (&factors)[2]) const {
    const bool packed = is_packed<2>();
#pragma unroll
    for (int k = 0; k < 4 * J; k += 2) {
      const int j = k / 4, e = k % 4, row = first + row_of(e), column = column_of(j, e);
      const Pack<S, 2> pair = {{convert<S>(values[j][e] * factors[e / 2]),
                                convert<S>(values[j][e + 1] * factors[e / 2])}};
      if (row >= rows || column >= columns) continue;
      if (packed) {
        store(&(*this)(row, column), pair);
      } else {
        (*this)(row, column) = pair.at[0];
        if (column + 1 < columns) (*this)(row, column + 1) = pair.at[1];
      }
    }
  }
};

// ROWS rows of D columns in shared memory. The gap puts eight successive rows on different banks.
template <class S, int ROWS, int D> struct alignas(16) Staged {
  static constexpr int N = 16 / sizeof(S);
  S at[ROWS][D + N];

  // The block copies the rows from `first` on. What lies outside the matrix is zero.
  template <int THREADS> DEVICE void fetch(const Matrix<const S>& from, int first) {
    if (!from.template is_packed<N>()) {
#pragma unroll 1
      for (int i = threadIdx.x; i < ROWS * D; i += THREADS) {
        const int row = first + i / D, column = i % D;
        at[i / D][column] = row < from.rows && column < from.columns ? from(row, column) : S();
      }
      return;
    }
    constexpr int ACROSS = D / N, TURNS = (ROWS * ACROSS + THREADS - 1) / THREADS;
    Pack<S, N> packs[TURNS] = {};
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const int i = turn * THREADS + threadIdx.x, row = i / ACROSS, column = i % ACROSS * N;
      if (row < ROWS && first + row < from.rows && column < from.columns)
        packs[turn] = load<N>(from.data + (first + row) * from.down + column);
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
      const int i = turn * THREADS + threadIdx.x;
      if (i / ACROSS < ROWS) store(&at[i / ACROSS][i % ACROSS * N], packs[turn]);
    }
  }
};

// Both kinds of cores have two products, which add to `sums`:
//   with_rows:    sums += a[first : first + 16] @ b.T
//   with_weights: sums += weights @ b

struct PlainCores {
  template <class T, class S, int A, int B, int D>
  static DEVICE void with_rows(T (&sums)[B / 8][4], const Staged<S, A, D>& a, int first,
                               const Staged<S, B, D>& b) {
    constexpr int N = Staged<S, A, D>::N;
#pragma unroll 1
    for (int d = 0; d < D; d += N) {
      const Pack<S, N> upper = load<N>(&a.at[first + row_of(0)][d]);
      const Pack<S, N> lower = load<N>(&a.at[first + row_of(2)][d]);
#pragma unroll
      for (int c = 0; c < B / 4; ++c) {
        const Pack<S, N> other = load<N>(&b.at[column_of(c / 2, c)][d]);
#pragma unroll
        for (int k = 0; k < N; ++k) {
          sums[c / 2][c % 2] += widen(upper.at[k]) * widen(other.at[k]);
          sums[c / 2][c % 2 + 2] += widen(lower.at[k]) * widen(other.at[k]);
        }
      }
    }
  }

  template <class T, class S, int B, int D>
  static DEVICE void with_weights(T (&sums)[D / 8][4], const T (&weights)[B / 8][4],
                                  const Staged<S, B, D>& b) {
#pragma unroll 1
    for (int partner = 0; partner < 4; ++partner) {
#pragma unroll
      for (int c = 0; c < B / 4; ++c) {
        const T upper = __shfl_xor_sync(0xffffffffu, weights[c / 2][c % 2], partner);
        const T lower = __shfl_xor_sync(0xffffffffu, weights[c / 2][c % 2 + 2], partner);
        const S* row = b.at[column_of(c / 2, c) ^ (2 * partner)];
#pragma unroll
        for (int j = 0; j < D / 8; ++j) {
          const Pack<S, 2> pair = load<2>(row + column_of(j, 0));
#pragma unroll
          for (int e = 0; e < 4; ++e) sums[j][e] += (e < 2 ? upper : lower) * widen(pair.at[e % 2]);
        }
      }
    }
  }
};

// For 16-bit floats, from compute capability 8.0. Weights are rounded to 16 bits, and sums are not.
struct TensorCores {
  // Four 8 x 8 matrices, whose rows lanes 0 to 7, 8 to 15 and so on point at.
  template <bool TURNED, class S> static DEVICE void fragments(u32 (&r)[4], const S* row) {
    const u32 at = u32(__cvta_generic_to_shared(row));
    if constexpr (TURNED)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
    else
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(at) : "memory");
  }

  // 16 x 8 sums += (16 x 16 of a) @ (16 x 8 of b)
  static DEVICE void multiply(f16, float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }

  static DEVICE void multiply(bf16, float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
  }

  template <class S, int A, int B, int D>
  static DEVICE void with_rows(float (&sums)[B / 8][4], const Staged<S, A, D>& a, int first,
                               const Staged<S, B, D>& b) {
#pragma unroll
    for (int d = 0; d < D; d += 16) {
      u32 left[4], right[4];
      fragments<false>(left, &a.at[first + lane() % 16][d + lane() / 16 * 8]);
#pragma unroll
      for (int j = 0; j < B / 8; j += 2) {
        const int row = 8 * j + lane() % 8 + lane() / 16 * 8;
        fragments<false>(right, &b.at[row][d + lane() / 8 % 2 * 8]);
        multiply(S(), sums[j], left, right[0], right[1]);
        multiply(S(), sums[j + 1], left, right[2], right[3]);
      }
    }
  }

  template <class S, int B, int D>
  static DEVICE void with_weights(float (&sums)[D / 8][4], const float (&weights)[B / 8][4],
                                  const Staged<S, B, D>& b) {
#pragma unroll
    for (int k = 0; k < B; k += 16) {
      u32 left[4], right[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = weights[k / 8 + i / 2] + i % 2 * 2;
        left[i] = convert<S>(pair[0]).bits | u32(convert<S>(pair[1]).bits) << 16;
      }
#pragma unroll
      for (int j = 0; j < D / 8; j += 2) {
        fragments<true>(right, &b.at[k + lane() % 16][8 * j + lane() / 16 * 8]);
        multiply(S(), sums[j], left, right[0], right[1]);
        multiply(S(), sums[j + 1], left, right[2], right[3]);
      }
    }
  }
};

}  // namespace gt
