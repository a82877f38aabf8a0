// What CuPy's own kernels need beyond builtins.h.
#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <type_traits>

#define __half_as_ushort sim_bits<unsigned short>
#define __float2half_rn(x) sim_bits<unsigned short>(_Float16(x))
#define __half2float(x) float(sim_bits<_Float16>(x))
#define __ushort_as_half __half2float
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ldg(address) (*(address))
#define __activemask() 0xffffffffu
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

inline void __syncwarp(unsigned = 0) { sim_meet(0); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = sim_meet(vote != 0);
  unsigned bits = 0;
  for (unsigned k = 0; k < 32; ++k) bits |= unsigned(votes[k]) << k;
  return bits & mask;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }

#define SIM_EXTREME(name, sign) template <class A, class B, class T = std::enable_if_t< \
  std::is_arithmetic_v<A> && std::is_arithmetic_v<B>, decltype(A() + B())>> \
  T name(A a, B b) { return b != b || T(a) sign T(b) ? a : b; }
SIM_EXTREME(min, <) SIM_EXTREME(max, >)
// CUDA has a float and a double form of each, so a float16 picks the first.
#define SIM_MATH(name, value) inline double name(double x) { return value; } \
  inline float name(float x) { return name(double(x)); } inline float name##f(float x) { return name(x); }
inline double sim_erfcinv(double x) {
  if (!(x > 0 && x < 2)) return x == 0 ? INFINITY : x == 2 ? -INFINITY : NAN;
  double low = -28, high = 28;
  for (int step = 0; step < 120; ++step) (erfc((low + high) / 2) > x ? low : high) = (low + high) / 2;
  return low;
}
SIM_MATH(rsqrt, 1 / sqrt(x)) SIM_MATH(sinpi, sinl(M_PIl * x)) SIM_MATH(cospi, cosl(M_PIl * x))
SIM_MATH(normcdf, erfc(-x * M_SQRT1_2) / 2) SIM_MATH(normcdfinv, -M_SQRT2 * sim_erfcinv(2 * x))
SIM_MATH(erfcinv, sim_erfcinv(x)) SIM_MATH(erfinv, x ? sim_erfcinv(1 - x) : x)
SIM_MATH(erfcx, x > 100 ? (1 - (.5 - .75 / x / x) / x / x) / x / sqrt(M_PI) : expl(1.L * x * x) * erfcl(x))
SIM_MATH(cyl_bessel_i0, std::cyl_bessel_i(0, fabs(x)))
SIM_MATH(cyl_bessel_i1, copysign(std::cyl_bessel_i(1, fabs(x)), x))

// CIndexer and CArray with their number of axes as a value, so that one compiled kernel serves all
// layouts. `words` is CuPy's struct: the size, the shape and the index; or the address, the size,
// the shape and the strides. An operand of rank -1 is a number, and `words` points to that.
struct AnyIndexer {
  ptrdiff_t* words;
  int rank;
  ptrdiff_t position;
  ptrdiff_t size() const { return *words; }
  void set(ptrdiff_t i) { position = i; }
  const AnyIndexer& get() const { return *this; }
};
extern "C" void* sim_element(void* words, int rank, const ptrdiff_t* indexer, ptrdiff_t position);
template <class T> struct AnyArray {
  void* words;
  int rank;
  [[gnu::always_inline]] T& operator[](const AnyIndexer& at) const {
    return *(T*)sim_element(words, rank, at.words, at.position);
  }
};
template <> struct Argument<AnyIndexer> {
  static AnyIndexer of(void* at, int rank) { return {(ptrdiff_t*)at, rank}; }
  static int size(int rank) { return 8 + 16 * rank; }
};
template <class T> struct Argument<AnyArray<T>> {
  [[gnu::always_inline]] static AnyArray<T> of(void* at, int rank) { return {at, rank}; }
  [[gnu::always_inline]] static int size(int rank) { return rank < 0 ? sizeof(T) : 16 + 16 * rank; }
};
