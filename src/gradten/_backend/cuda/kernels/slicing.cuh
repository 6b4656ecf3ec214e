// Reading and writing where several index arrays point. A bad index is recorded, never followed.
// It needs indexing.cuh.

namespace gt {

enum class Move { take, put, add };

// The walk covers `dense`, which has an element for each choice, then `indexed`, then the indices.
// It stays at the start of the indexed axes, whose sizes and strides are in `axes`.
template <Move MOVE, class D, class X, int RANK, int COUNT, int ARRAYS, class... Index>
DEVICE void move_indexed(D* dense, X* indexed, const Walk<RANK, ARRAYS>& walk,
                         const Walk<COUNT, 1>& axes, i64 count, i64* fault, i64 operation,
                         const Index*... indices) {
  if (global_x() >= count) return;
  i64 at[ARRAYS];
  walk.locate(global_x(), at);
  int next = 2;
  const i64 chosen[] = {i64(indices[at[next++]])...};
  i64 offset = at[1];
#pragma unroll
  for (int k = 0; k < COUNT; ++k) {
    if (!in_range(chosen[k], axes.sizes[k], fault, operation)) {
      if constexpr (MOVE == Move::take) dense[at[0]] = D();
      return;
    }
    offset += chosen[k] * axes.strides[0][k];
  }
  if constexpr (MOVE == Move::take) dense[at[0]] = indexed[offset];
  if constexpr (MOVE == Move::put) indexed[offset] = dense[at[0]];
  if constexpr (MOVE == Move::add) accumulate(indexed + offset, convert<X>(dense[at[0]]));
}

}  // namespace gt
