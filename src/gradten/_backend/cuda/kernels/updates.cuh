// Passes over many arrays in one launch. A table in device memory has a row for each set of
// arrays, and each block takes one CHUNK of one row.

namespace gt {

typedef i64 Address;

// A row starts with its first block and its number of elements. Addresses follow.
enum { FIRST_BLOCK, ELEMENTS, ARRAYS };

// The number of the last row that starts at this block or before it.
template <int COLUMNS> DEVICE i64 row_of_block(const Address* table, i64 rows) {
  i64 low = 0, high = rows - 1;
  while (low < high) {
    const i64 middle = (low + high + 1) / 2;
    if (table[middle * COLUMNS + FIRST_BLOCK] <= blockIdx.x) low = middle;
    else high = middle - 1;
  }
  return low;
}

// The block's chunk of a row. Up to `packed`, threads take PACK neighbours at a time.
struct Span { i64 start, packed, end; };

template <int CHUNK, int PACK> DEVICE Span span_of_block(const Address* row, bool aligned) {
  const i64 start = (blockIdx.x - row[FIRST_BLOCK]) * CHUNK;
  const i64 end = start + CHUNK < row[ELEMENTS] ? start + CHUNK : row[ELEMENTS];
  return {start, aligned ? end - (end - start) % PACK : start, end};
}

// `x` holds the parameter, the gradient, the moments and then the coefficients, and `stages(x)`
// updates it. The last state is the master copy if S has 16 bits.
template <int N, int MOMENTS, int STATES, class T, class S, class Stages>
DEVICE void update_pack(Stages stages, T* x, S* parameter, const S* gradient, T* const* states,
                        i64 i) {
  const Pack<S, N> g = load<N>(gradient + i);
  Pack<S, N> p = load<N>(parameter + i);
  Pack<T, N> state[STATES + 1];
#pragma unroll
  for (int s = 0; s < STATES; ++s) state[s] = load<N>(states[s] + i);
#pragma unroll
  for (int k = 0; k < N; ++k) {
    x[0] = convert<T>(p.at[k]);
    x[1] = convert<T>(g.at[k]);
    if constexpr (STATES > MOMENTS) {
      if (convert<S>(state[MOMENTS].at[k]).bits == p.at[k].bits) x[0] = state[MOMENTS].at[k];
    }
#pragma unroll
    for (int m = 0; m < MOMENTS; ++m) x[2 + m] = state[m].at[k];
    stages(x);
#pragma unroll
    for (int m = 0; m < MOMENTS; ++m) state[m].at[k] = x[2 + m];
    if constexpr (STATES > MOMENTS) state[MOMENTS].at[k] = x[0];
    p.at[k] = convert<S>(x[0]);
  }
  store<N>(parameter + i, p);
#pragma unroll
  for (int s = 0; s < STATES; ++s) store<N>(states[s] + i, state[s]);
}

// A row's arrays are the count of steps, the gradient, the parameter, and the states.
template <class T, class S, int MOMENTS, int COEFFICIENTS, int CHUNK, class Stages>
DEVICE void update(Stages stages, const Address* table, i64 rows, const T* coefficients,
                   const float* factor) {
  if (factor && *factor < 0) return;
  constexpr int STATES = MOMENTS + (sizeof(S) == 2), COLUMNS = ARRAYS + 3 + STATES;
  constexpr int PACK = 16 / sizeof(T);
  const i64 number = row_of_block<COLUMNS>(table, rows);
  const Address* row = table + number * COLUMNS;
  const S* gradient = reinterpret_cast<const S*>(row[ARRAYS + 1]);
  S* parameter = reinterpret_cast<S*>(row[ARRAYS + 2]);
  T* states[STATES + 1];
  Address low_bits = (row[ARRAYS + 1] | row[ARRAYS + 2]) % (PACK * sizeof(S));
#pragma unroll
  for (int s = 0; s < STATES; ++s) {
    states[s] = reinterpret_cast<T*>(row[ARRAYS + 3 + s]);
    low_bits |= row[ARRAYS + 3 + s] % 16;
  }
  T x[2 + MOMENTS + COEFFICIENTS];
#pragma unroll
  for (int c = 0; c < COEFFICIENTS; ++c)
    x[2 + MOMENTS + c] = coefficients[number * COEFFICIENTS + c];

  const Span span = span_of_block<CHUNK, PACK>(row, low_bits == 0);
  for (i64 i = span.start + threadIdx.x * PACK; i < span.packed; i += blockDim.x * PACK)
    update_pack<PACK, MOMENTS, STATES>(stages, x, parameter, gradient, states, i);
  for (i64 i = span.packed + threadIdx.x; i < span.end; i += blockDim.x)
    update_pack<1, MOMENTS, STATES>(stages, x, parameter, gradient, states, i);
}

// A thread for each row counts the step. `compute(x, out)` then writes the row's coefficients,
// given the settings, the count and the factor in `x`.
template <int SETTINGS, int COEFFICIENTS, int COLUMNS, class Compute, class Out>
DEVICE void count_step(Compute compute, const Address* table, i64 rows, Out* coefficients,
                       const float* factor, const double* settings) {
  const i64 number = global_x();
  if (number >= rows || (factor && *factor < 0)) return;
  double x[SETTINGS + 2];
#pragma unroll
  for (int s = 0; s < SETTINGS; ++s) x[s] = settings[s];
  x[SETTINGS] = double(++*reinterpret_cast<i64*>(table[number * COLUMNS + ARRAYS]));
  x[SETTINGS + 1] = factor ? *factor : 1;
  compute(x, coefficients + number * COEFFICIENTS);
}

// Each block's sum of squares. A row has one array.
template <class T, class S, int CHUNK, int THREADS>
DEVICE void squares(T* sums, const Address* table, i64 rows) {
  constexpr int PACK = 16 / sizeof(T);
  const Address* row = table + row_of_block<ARRAYS + 1>(table, rows) * (ARRAYS + 1);
  const S* values = reinterpret_cast<const S*>(row[ARRAYS]);
  T total = 0;
  const Span span = span_of_block<CHUNK, PACK>(row, row[ARRAYS] % (PACK * sizeof(S)) == 0);
  for (i64 i = span.start + threadIdx.x * PACK; i < span.packed; i += THREADS * PACK) {
    const Pack<S, PACK> pack = load<PACK>(values + i);
#pragma unroll
    for (int k = 0; k < PACK; ++k) total += convert<T>(pack.at[k]) * convert<T>(pack.at[k]);
  }
  for (i64 i = span.packed + threadIdx.x; i < span.end; i += THREADS)
    total += convert<T>(values[i]) * convert<T>(values[i]);
  __shared__ T of_thread[THREADS];
  for (u32 step = THREADS / 2; step > 0; step /= 2) {
    if (threadIdx.x >= step && threadIdx.x < 2 * step) of_thread[threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.x < step) total += of_thread[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

}  // namespace gt
