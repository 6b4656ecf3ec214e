// Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Element i is a function
// of the key and i alone, so the values depend on neither the launch nor the GPU.

namespace gt {

struct Draw { u64 low, high; };

DEVICE Draw philox(u64 key, u64 counter) {
  u32 a = u32(counter), b = u32(counter >> 32), c = 0, d = 0;
  u32 key_low = u32(key), key_high = u32(key >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round) {
    const u64 left = u64(a) * 0xD2511F53u, right = u64(c) * 0xCD9E8D57u;
    a = u32(right >> 32) ^ b ^ key_low;
    b = u32(right);
    c = u32(left >> 32) ^ d ^ key_high;
    d = u32(left);
    key_low += 0x9E3779B9u;
    key_high += 0xBB67AE85u;
  }
  return {u64(b) << 32 | a, u64(d) << 32 | c};
}

// The arguments in a graph are fixed, so a kernel in a graph reads its key from memory.
DEVICE u64 chosen(u64 key, const void* stored) {
  return stored ? *static_cast<const u64*>(stored) : key;
}

// A multiple of 2^-DIGITS in [0, 1).
template <class T, int DIGITS> DEVICE T fraction(u64 bits) {
  return T(bits >> (64 - DIGITS)) * (T(1) / T(u64(1) << DIGITS));
}

// DIGITS is the precision of S, so that nothing rounds up to 1.
template <class T, int DIGITS, class S>
DEVICE void uniform(S* out, i64 count, u64 key, const void* stored) {
  const i64 i = global_x();
  if (i < count) out[i] = convert<S>(fraction<T, DIGITS>(philox(chosen(key, stored), i).low));
}

// Box and Muller's transform. The radius takes 53 bits even in float, to reach far into the tails.
template <class T, class S> DEVICE void normal(S* out, i64 count, u64 key, const void* stored) {
  const i64 i = global_x();
  if (i >= count) return;
  const Draw draw = philox(chosen(key, stored), i);
  const T positive = fraction<T, 53>(draw.low) + T(0x1p-54);
  out[i] = convert<S>(sqrt(-2 * log(positive)) * cospi(2 * fraction<T, 53>(draw.high)));
}

// Scales all 128 bits to `span` values, which leaves a bias below 2^-64. A span of 0 means 2^64.
template <class S>
DEVICE void integers(S* out, i64 count, u64 key, const void* stored, i64 low, u64 span) {
  const i64 i = global_x();
  if (i >= count) return;
  const Draw draw = philox(chosen(key, stored), i);
  const u64 middle = draw.high * span, carry = middle + __umul64hi(draw.low, span) < middle;
  out[i] = S(u64(low) + (span ? __umul64hi(draw.high, span) + carry : draw.high));
}

}  // namespace gt
