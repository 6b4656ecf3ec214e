// What every kernel shares: element types, conversion, vector access and strided addressing.
// In all headers, S is the type that elements are stored in, and T the type they are computed in.
// Nothing is included, so NVRTC needs no CUDA headers and compiles a kernel quickly.

#define DEVICE __device__ __forceinline__

namespace gt {

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

// The 16-bit floats are storage. They have no arithmetic, so none can happen by accident.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class T> DEVICE T widen(T x) { return x; }

DEVICE float widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

DEVICE float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <class To> struct Narrow {
  template <class From> static DEVICE To from(From x) { return To(x); }
};

// A GPU clamps a negative float to an unsigned 0, where a CPU wraps it.
template <> struct Narrow<u8> {
  template <class From> static DEVICE u8 from(From x) { return u8(i64(x)); }
};

template <> struct Narrow<f16> {
  static DEVICE f16 from(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
  }
};

template <> struct Narrow<bf16> {
  static DEVICE bf16 from(float x) {
#if __CUDA_ARCH__ >= 800
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
#else
    // Round to nearest, ties to even. NaN is handled apart, as the carry could make it a number.
    const u32 wide = __float_as_uint(x);
    return {x != x ? u16(0x7fff) : u16((wide + 0x7fff + ((wide >> 16) & 1)) >> 16)};
#endif
  }
};

template <class To, class From> DEVICE To convert(From x) { return Narrow<To>::from(widen(x)); }

template <class T> DEVICE T infinity() { return T(__uint_as_float(0x7f800000u)); }
template <class T> DEVICE T not_a_number() { return T(__uint_as_float(0x7fc00000u)); }

// Integers wrap as NumPy's do. Signed overflow would be undefined.
template <class T> DEVICE T add(T a, T b) { return T(u64(a) + u64(b)); }
DEVICE float add(float a, float b) { return a + b; }
DEVICE double add(double a, double b) { return a + b; }

// N adjacent elements. The alignment lets one instruction move them all.
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

// An unsigned word of that many bytes. Copying a pack as one keeps the compiler from splitting it.
template <int BYTES> struct Bits { typedef Pack<u32, BYTES / 4> Type; };
template <> struct Bits<2> { typedef u16 Type; };
template <> struct Bits<1> { typedef u8 Type; };

template <int N, class T> DEVICE Pack<T, N> load(const T* from) {
  typedef typename Bits<sizeof(T) * N>::Type Word;
  const Word word = *reinterpret_cast<const Word*>(from);
  Pack<T, N> pack;
  memcpy(&pack, &word, sizeof word);
  return pack;
}

template <int N, class T> DEVICE void store(T* to, const Pack<T, N>& pack) {
  typedef typename Bits<sizeof(T) * N>::Type Word;
  Word word;
  memcpy(&word, &pack, sizeof word);
  *reinterpret_cast<Word*>(to) = word;
}

// A row-major walk over RANK dims, through ARRAYS arrays that each have their own strides.
template <int RANK, int ARRAYS> struct Walk {
  i64 sizes[RANK];
  i64 strides[ARRAYS][RANK];

  // Where each array holds the walk's element number `position`, counted in elements.
  DEVICE void locate(u64 position, i64 (&offsets)[ARRAYS]) const {
#pragma unroll
    for (int a = 0; a < ARRAYS; ++a) offsets[a] = 0;
#pragma unroll
    for (int d = RANK - 1; d >= 0; --d) {
      const u64 rest = d > 0 ? position / u64(sizes[d]) : 0;
      const i64 coordinate = i64(position - rest * u64(sizes[d]));
#pragma unroll
      for (int a = 0; a < ARRAYS; ++a) offsets[a] += coordinate * strides[a][d];
      position = rest;
    }
  }
};

// Host data that is passed by value, so the host does not wait and a graph can capture the launch.
template <int N> struct Words { i64 at[N]; };

// The thread's number in the grid, in 64 bits since it passes 2^32 on large arrays.
DEVICE i64 global_x() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// For kernels that give each row the threads along x, and stack rows along y.
DEVICE i64 global_row() { return i64(blockIdx.x) * blockDim.y + threadIdx.y; }

}  // namespace gt
