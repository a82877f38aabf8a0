// What CUDA adds to C++, for g++. It declares only what NVRTC has without headers.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static

struct Dim { unsigned x; };

extern "C" {
Dim thread_index(), block_index(), grid_size();
void wait_for_block(int line);
unsigned long long swap_in_warp(unsigned long long bits, unsigned members, int distance);

#define UNARY(name) double name(double) noexcept; float name##f(float) noexcept;
#define BINARY(name) double name(double, double) noexcept; float name##f(float, float) noexcept;
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sqrt) UNARY(fabs)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(erf) UNARY(erfc)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(lgamma)
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint)
BINARY(pow) BINARY(hypot) BINARY(fmod) BINARY(nextafter) BINARY(atan2) BINARY(copysign)
}

#define threadIdx thread_index()
#define blockIdx block_index()
#define gridDim grid_size()
#define __syncthreads() wait_for_block(__LINE__)

template <class To, class From> To same_bits(From x) {
  union { To to; From from; } both = {};
  both.from = x;
  return both.to;
}
#define __int_as_float same_bits<float, int>
#define __float_as_int same_bits<int, float>
#define __longlong_as_double same_bits<double, long long>
#define __double_as_longlong same_bits<long long, double>

template <class T> T __shfl_xor_sync(unsigned members, T x, int distance) {
  return same_bits<T>(swap_in_warp(same_bits<unsigned long long>(x), members, distance));
}

// Calls a kernel with the arguments that an array of addresses points to, as the driver does.
template <int...> struct Positions {};
template <class... T, int... K> void call(void (*kernel)(T...), void** args, Positions<K...>) {
  kernel(*(T*)args[K]...);
}
template <class... T> void call(void (*kernel)(T...), void** args) {
  call(kernel, args, Positions<__integer_pack((int)sizeof...(T))...>());
}
