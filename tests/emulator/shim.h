// CUDA's built-in names for g++. No header is included, which keeps each compilation short.

// The oldest supported architecture, whose code does the most in software.
#define __CUDA_ARCH__ 750
#define __global__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(threads)
// Blocks run one after another, so they can all use the same memory.
#define __shared__ static

#define UNCHECKED __attribute__((no_sanitize("kernel-address", "alignment")))
#define ENTRY extern "C" __attribute__((visibility("default"))) UNCHECKED

struct Dim { unsigned x, y; };

extern "C" {
extern Dim emulator_thread, emulator_block, emulator_block_size;
void emulator_barrier();
unsigned long long emulator_shuffle(unsigned mask, unsigned long long value, int lane_bits);
unsigned short cvt_rn_f16_f32(float);
float cvt_f32_f16(unsigned short);
typedef unsigned Word;
void ldmatrix_sync_aligned_m8n8_x4_shared_b16(Word&, Word&, Word&, Word&, Word);
void ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(Word&, Word&, Word&, Word&, Word);
#define MMA_OPERANDS float&, float&, float&, float&, Word, Word, Word, Word, Word, Word
void mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(MMA_OPERANDS);
void mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(MMA_OPERANDS);
void* memcpy(void*, const void*, unsigned long);
}

#define threadIdx emulator_thread
#define blockIdx emulator_block
#define blockDim emulator_block_size

#pragma GCC visibility push(hidden)

// The bounds of this library, which hold its constants and its shared memory.
extern "C" char __ehdr_start[], _end[];
ENTRY void image(char** bounds) {
  bounds[0] = __ehdr_start;
  bounds[1] = _end;
}

inline unsigned long __cvta_generic_to_shared(const void* at) { return (char*)at - __ehdr_start; }

inline void __syncthreads() { emulator_barrier(); }

template <class T> UNCHECKED T __shfl_xor_sync(unsigned mask, T value, int lane_bits) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulator_shuffle(mask, bits, lane_bits);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// Fibers switch only at barriers and shuffles, so these are atomic as they stand.
template <class T> T atomicAdd(T* place, T x) {
  const T old = *place;
  *place = old + x;
  return old;
}

template <class T> T atomicCAS(T* place, T expected, T x) {
  const T old = *place;
  if (old == expected) *place = x;
  return old;
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

#define UNARY(name)                                              \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                         \
  inline float name(float a, float b) { return __builtin_##name##f(a, b); } \
  inline double name(double a, double b) { return __builtin_##name(a, b); }

UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(exp2) UNARY(log2) UNARY(log10)
UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(erfc) UNARY(lgamma)
UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmax) BINARY(fmod) BINARY(atan2)

// The C library lacks this one. Newton's steps from 0 rise to the root, since erf is concave there.
template <class T> T erfinv(T x) {
  const double size = fabs(double(x));
  if (!(size < 1)) return size == 1 ? x * T(__builtin_inf()) : T(__builtin_nan(""));
  double y = 0;
  for (int step = 0; step < 50; ++step)
    y += (size < 0.5 ? size - erf(y) : erfc(y) - (1 - size)) * 0.886226925452758 * exp(y * y);
  return T(__builtin_copysign(y, x));
}

template <class T> T sinpi(T x) { return T(__builtin_sin(3.141592653589793 * x)); }
template <class T> T cospi(T x) { return T(__builtin_cos(3.141592653589793 * x)); }
