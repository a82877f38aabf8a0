// What CUDA adds to C++, for g++. It declares only what NVRTC has without headers.

#define __global__
#define __device__
#define __host__
#define __constant__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((aligned(16)))

struct dim3 { unsigned x, y, z; };
enum { warpSize = 32 };

extern "C" {
extern struct Position { dim3 thread, block, threads, blocks; unsigned number; } sim_position;
void sim_wait_for_block(int line);
// What each lane of this warp brings.
const unsigned long long* sim_meet(unsigned long long bits);
unsigned long long sim_shuffle(unsigned long long bits, unsigned members, int lane, int width);

#define UNARY(name) double name(double) noexcept; float name##f(float) noexcept;
#define BINARY(name) double name(double, double) noexcept; float name##f(float, float) noexcept;
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sqrt) UNARY(fabs)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(erf) UNARY(erfc)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(lgamma)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(exp2) UNARY(cbrt) UNARY(tgamma)
BINARY(pow) BINARY(hypot) BINARY(fmod) BINARY(nextafter) BINARY(atan2) BINARY(copysign)
BINARY(fmin) BINARY(fmax)
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
#undef UNARY
#undef BINARY
}

#define threadIdx sim_position.thread
#define blockIdx sim_position.block
#define blockDim sim_position.threads
#define gridDim sim_position.blocks
#define __syncthreads() sim_wait_for_block(__LINE__)
#define __threadfence()

template <class To, class From> To sim_bits(From from) {
  To to{};
  __builtin_memcpy((void*)&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}
#define __int_as_float sim_bits<float, int>
#define __float_as_int sim_bits<int, float>
#define __uint_as_float sim_bits<float, unsigned>
#define __float_as_uint sim_bits<unsigned, float>
#define __longlong_as_double sim_bits<double, long long>
#define __double_as_longlong sim_bits<long long, double>

// The cast to double refuses complex numbers, which CUDA cannot shuffle.
#define SIM_SHUFFLE(name, lane)                                                      \
  template <class T> T name(unsigned members, T x, int k, int width = 32) {          \
    int own = sim_position.number % width + 0 * sizeof(double(x));                   \
    return sim_bits<T>(sim_shuffle(sim_bits<unsigned long long>(x), members, lane, width)); \
  }
SIM_SHUFFLE(__shfl_sync, k % width) SIM_SHUFFLE(__shfl_xor_sync, own ^ k)
SIM_SHUFFLE(__shfl_up_sync, own - k) SIM_SHUFFLE(__shfl_down_sync, own + k)

// Only the types that CUDA has, since CuPy's headers add the others.
#define SIM_ATOMIC(T, name, next) inline T name(T* at, T x) { T old = *at; *at = next; return old; }
#define SIM_INTEGER(T)                                                                \
  SIM_ATOMIC(T, atomicMin, x < old ? x : old) SIM_ATOMIC(T, atomicOr, old | x)        \
  SIM_ATOMIC(T, atomicMax, x > old ? x : old) SIM_ATOMIC(T, atomicAnd, old & x)       \
  SIM_ATOMIC(T, atomicXor, old ^ x)
#define SIM_NUMBER(T)                                                                 \
  SIM_ATOMIC(T, atomicAdd, old + x) SIM_ATOMIC(T, atomicSub, old - x)                 \
  SIM_ATOMIC(T, atomicExch, x)                                                        \
  inline T atomicCAS(T* at, T was, T x) { T old = *at; if (old == was) *at = x; return old; }
SIM_INTEGER(int) SIM_INTEGER(unsigned) SIM_INTEGER(long long) SIM_INTEGER(unsigned long long)
SIM_NUMBER(int) SIM_NUMBER(unsigned) SIM_NUMBER(unsigned long long) SIM_NUMBER(float)
SIM_NUMBER(double)

// Calls a kernel with the arguments that an array of addresses points to, as the driver does.
// With `sizes`, it only says how long each argument is.
template <class T> struct Argument {
  static T& of(void* at, int) { return *(T*)at; }
  static int size(int) { return sizeof(T); }
};
template <int...> struct Positions {};
template <class... T, int... K>
void sim_call(void (*kernel)(T...), void** at, const int* ranks, int* sizes, Positions<K...>) {
  if (!sizes) return kernel(Argument<T>::of(at[K], ranks[K])...);
  ((sizes[K] = Argument<T>::size(ranks[K])), ..., (sizes[sizeof...(K)] = -1));
}
template <class... T> void sim_call(void (*kernel)(T...), void** at, const int* ranks, int* sizes) {
  sim_call(kernel, at, ranks, sizes, Positions<__integer_pack((int)sizeof...(T))...>());
}
