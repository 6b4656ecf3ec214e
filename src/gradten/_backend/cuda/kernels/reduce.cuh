// One pass of a sum, which leaves [chunks, outputs] partial sums. A thread adds at most RUN terms
// in a row and the rest is a tree, so the error grows as in pairwise summation.

namespace gt {

// Each output has `lanes` threads in a block of THREADS; both are powers of two. They are
// neighbours if `along` is set, which coalesces loads when the terms are neighbours in memory.
template <class T, int THREADS, int RUN, class Out, class S, int KEPT, int SUMMED>
DEVICE void reduce(Out* out, const S* x, const Walk<KEPT, 1>& kept, const Walk<SUMMED, 1>& summed,
                   i64 outputs, i64 terms, i64 lanes, bool along, i64 divisor) {
  const u32 team = u32(lanes), slots = THREADS / team;
  const u32 lane = along ? threadIdx.x % team : threadIdx.x / slots;
  const u32 slot = along ? threadIdx.x / team : threadIdx.x % slots;
  const i64 tiles = (outputs + slots - 1) / slots;
  const i64 chunk = blockIdx.x / tiles, output = blockIdx.x % tiles * slots + slot;

  T total = 0;
  if (output < outputs) {
    i64 base[1], at[1];
    kept.locate(output, base);
    const i64 first = chunk * lanes * RUN + lane;
    const i64 end = first + lanes * RUN < terms ? first + lanes * RUN : terms;
    constexpr int BATCH = 4;
#pragma unroll 1
    for (i64 term = first; term < end; term += BATCH * lanes) {
      S values[BATCH] = {};
#pragma unroll
      for (int k = 0; k < BATCH; ++k) {
        summed.locate(term + k * lanes, at);
        if (term + k * lanes < end) values[k] = x[base[0] + at[0]];
      }
      total = add(total, add(add(convert<T>(values[0]), convert<T>(values[1])),
                             add(convert<T>(values[2]), convert<T>(values[3]))));
    }
  }

  __shared__ T of_thread[THREADS];
  for (u32 step = team / 2; step > 0; step /= 2) {
    if (lane >= step && lane < 2 * step) of_thread[threadIdx.x] = total;
    __syncthreads();
    if (lane < step) total = add(total, of_thread[threadIdx.x + step * (along ? 1 : slots)]);
  }
  if (lane == 0 && output < outputs)
    out[chunk * outputs + output] = convert<Out>(divisor == 1 ? total : total / T(divisor));
}

}  // namespace gt
