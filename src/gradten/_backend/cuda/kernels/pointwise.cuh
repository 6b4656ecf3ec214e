// The primitives that C++ lacks or defines differently from NumPy, and the pointwise loop.

namespace gt {

template <class T> DEVICE T subtract(T a, T b) { return T(u64(a) - u64(b)); }
DEVICE float subtract(float a, float b) { return a - b; }
DEVICE double subtract(double a, double b) { return a - b; }

template <class T> DEVICE T multiply(T a, T b) { return T(u64(a) * u64(b)); }
DEVICE float multiply(float a, float b) { return a * b; }
DEVICE double multiply(double a, double b) { return a * b; }

template <class T> DEVICE T negative(T x) { return T(0 - u64(x)); }
DEVICE float negative(float x) { return -x; }
DEVICE double negative(double x) { return -x; }

template <class T> DEVICE T absolute(T x) { return i64(x) < 0 ? negative(x) : x; }
DEVICE float absolute(float x) { return fabs(x); }
DEVICE double absolute(double x) { return fabs(x); }

// A NaN on either side wins. A tie gives `b`, so maximum(0, x) keeps a negative zero.
template <class T> DEVICE T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T minimum(T a, T b) { return a < b || a != a ? a : b; }

// A negative exponent gives the true power, rounded towards zero.
template <class T> DEVICE T power(T base, T exponent) {
  if (i64(exponent) < 0 && i64(base) != 1 && i64(base) != -1) return T(0);
  T result = T(1);
  for (u64 bits = u64(exponent); bits; bits >>= 1) {
    if (bits & 1) result = multiply(result, base);
    base = multiply(base, base);
  }
  return result;
}
DEVICE float power(float base, float exponent) { return pow(base, exponent); }
DEVICE double power(double base, double exponent) { return pow(base, exponent); }

// Dividing an integer by zero gives zero. The lowest integer over -1 overflows, and wraps.
template <class T> DEVICE T truncated_remainder(T a, T b) {
  return i64(b) == 0 || i64(b) == -1 ? T(0) : T(+a % +b);
}
DEVICE float truncated_remainder(float a, float b) { return fmod(a, b); }
DEVICE double truncated_remainder(double a, double b) { return fmod(a, b); }

// Whether a quotient that was rounded towards zero and left `rest` is one above its floor.
template <class T> DEVICE bool overshoots(T rest, T divisor) {
  return rest != T(0) && (rest > T(0)) != (divisor > T(0));
}

template <class T> DEVICE T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  // A float's zero takes the divisor's sign too.
  if (rest == T(0)) return multiply(T(0), T(b > T(0) ? 1 : -1));
  return overshoots(rest, b) ? add(rest, b) : rest;
}

template <class T> DEVICE T floor_divide(T a, T b) {
  if (i64(b) == 0) return T(0);
  if (i64(b) == -1) return negative(a);
  return T(+a / +b - overshoots(truncated_remainder(a, b), b));
}

// Flooring a / b would be wrong where that rounds up to a whole number, as 1 / 0.1 does.
template <class T> DEVICE T floor_divide_reals(T a, T b) {
  if (b == T(0)) return a / b;
  const T rest = fmod(a, b);
  const T quotient = rint((a - rest) / b) - T(overshoots(rest, b));
  return quotient == T(0) ? T(0) * (a / b) : quotient;
}
DEVICE float floor_divide(float a, float b) { return floor_divide_reals(a, b); }
DEVICE double floor_divide(double a, double b) { return floor_divide_reals(a, b); }

// This uses double precision for floats too, since its terms cancel near the zeros of digamma.
DEVICE double digamma(double x) {
  if (x == 0) return -1 / x;
  double sum = 0;
  if (x < 0) {
    const double fraction = x - rint(x);
    if (fraction == 0) return not_a_number<double>();
    sum = -3.141592653589793 * cospi(fraction) / sinpi(fraction);
    x = 1 - x;
  }
  // Step up to where seven terms of the asymptotic series, B(2k) / (2k x^2k), are enough.
  for (; x < 10; x += 1) sum -= 1 / x;
  const double z = 1 / (x * x);
  const double late = 1.0 / 240 - z * (1.0 / 132 - z * (691.0 / 32760 - z / 12));
  return sum + log(x) - 0.5 / x - z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * late)));
}

// Converts the argument of a function that exists only for floats.
template <class T> DEVICE double real(T x) { return double(x); }
DEVICE float real(float x) { return x; }

// The ways to read an operand. `pack` gives N neighbours along the last dim, `one` the k-th.
template <class S> struct Adjacent {
  const S* data;
  template <int N> DEVICE Pack<S, N> pack(i64 offset) const { return load<N>(data + offset); }
  DEVICE S one(i64 offset, int k) const { return data[offset + k]; }
};

template <int N, class S> DEVICE Pack<S, N> repeat(S value) {
  Pack<S, N> pack;
#pragma unroll
  for (int k = 0; k < N; ++k) pack.at[k] = value;
  return pack;
}

template <class S> struct Repeated {
  const S* data;
  template <int N> DEVICE Pack<S, N> pack(i64 offset) const { return repeat<N>(data[offset]); }
  DEVICE S one(i64 offset, int) const { return data[offset]; }
};

template <class S> struct Number {
  S value;
  template <int N> DEVICE Pack<S, N> pack(i64) const { return repeat<N>(value); }
  DEVICE S one(i64, int) const { return value; }
};

template <class T, int N, class Out, class Formula, class... Packs>
DEVICE void evaluate(Out* out, Formula formula, const Packs&... packs) {
  Pack<Out, N> result;
#pragma unroll
  for (int k = 0; k < N; ++k) result.at[k] = convert<Out>(formula(convert<T>(packs.at[k])...));
  store(out, result);
}

// Each thread computes N neighbours in type T. SLOTS are the operands' places in the walk, and
// place 0 is the result's. A thread reads before it writes, and only its own elements, so `out`
// may be an operand.
template <class T, int N, int... SLOTS, class Formula, class Out, int RANK, int ARRAYS,
          class... Operands>
DEVICE void pointwise(Formula formula, Out* out, const Walk<RANK, ARRAYS>& walk, i64 count,
                      Operands... operands) {
  const i64 first = global_x() * N;
  if (first >= count) return;
  i64 at[ARRAYS];
  walk.locate(first, at);
  // Only a walk of one dim can end within a pack.
  if constexpr (N > 1 && RANK == 1) {
    if (first + N > count) {
#pragma unroll 1
      for (int k = 0; first + k < count; ++k)
        out[at[0] + k] = convert<Out>(formula(convert<T>(operands.one(at[SLOTS], k))...));
      return;
    }
  }
  evaluate<T, N>(out + at[0], formula, operands.template pack<N>(at[SLOTS])...);
}

}  // namespace gt
