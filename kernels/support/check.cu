// Seeded inputs, and the reference that every GEMM is checked against.
// Plain FP64 arithmetic on the CUDA cores: no library, math mode or TF32 setting can touch it.
#include "support/elements.cuh"
#include "support/exact_sum.cuh"

// The SplitMix64 finaliser.
__device__ __forceinline__ unsigned long long scramble(unsigned long long x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

__device__ __forceinline__ unsigned long long random_bits(unsigned long long seed, long long i) {
  return scramble((i + 1) * 0x9e3779b97f4a7c15ull + scramble(seed));
}

__device__ __forceinline__ float normal(unsigned long long bits, float deviation) {
  const float radius = deviation * sqrtf(-2.0f * logf(((bits >> 40) + 0.5f) * 0x1p-24f));
  return radius * cospif((bits & 0xffffff) * 0x1p-23f);
}

// Normal values with the standard deviation `scale`, or uniform ones over the whole range for i8.
extern "C" __global__ void gemmscope_fill(void* array, long long count, int type, unsigned long long seed,
                                          float scale) {
  FOR_EACH(i, count) {
    const unsigned long long bits = random_bits(seed, i);
    double value = normal(bits, scale);
    // A double gets random low bits too: products of floats would be exact and flatter the error.
    if (type == F64) value *= 1.0 + (scramble(bits) >> 32) * 0x1p-54;
    if (type == I8) value = static_cast<signed char>(bits >> 24);
    write_element(array, i, type, value);
  }
}

// Makes the values uneven: each row, column and element gets a log-normal factor, and a share of them become zero.
extern "C" __global__ void gemmscope_spread(void* array, long long count, long long stride, int type,
                                            unsigned long long seed, float lines, float each, float zeros) {
  FOR_EACH(i, count) {
    const auto draw = [&](int kind, long long index) { return random_bits(seed + 256 * kind, index); };
    const float exponent = normal(draw(1, i / stride), lines) + normal(draw(2, i % stride), lines) + normal(draw(3, i), each);
    const bool kept = (draw(4, i) >> 40) * 0x1p-24f >= zeros;
    write_element(array, i, type, kept ? read_element(array, i, type) * exp2f(exponent) : 0);
  }
}

extern "C" __global__ void gemmscope_gather(const void* array, int type, const long long* places, long long count,
                                            double* values) {
  FOR_EACH(i, count) values[i] = read_element(array, places[i], type);
}

// found[] gets the count, the first and the last of the elements that are not finite or, for integers, still poison.
extern "C" __global__ void gemmscope_find_unwritten(const void* c, long long rows, long long columns,
                                                    long long stride, int type, unsigned long long* found) {
  unsigned long long count = 0, first = 0, last = 0;
  FOR_EACH(i, rows * columns) {
    const double value = read_element(c, stride == columns ? i : i / columns * stride + i % columns, type);
    if (type == I32 ? value == int(0x80808080) : !isfinite(value)) {
      if (count++ == 0) first = i;
      last = i;
    }
  }
  if (count) {
    atomicAdd(found, count);
    atomicMin(found + 1, first);
    atomicMax(found + 2, last);
  }
}

// One warp per sampled element of C. starts[] holds its offsets into A, B and their scale factors, if they have any.
// results[] gets its exact value in two parts, and the root of its summed squared products, which is the size that
// rounding errors scale with.
extern "C" __global__ void gemmscope_reference(const void* a, const void* b, long long k, long long a_step,
                                               long long b_step, int type, const float* a_scales,
                                               const float* b_scales, long long a_scale_step, long long b_scale_step,
                                               const long long* starts, double* results) {
  constexpr int SCALE_BLOCK = 128;
  const long long* start = starts + 4 * blockIdx.x;
  ExactSum exact;
  double squares = 0;
  for (long long i = threadIdx.x; i < k; i += 32) {
    double x = read_element(a, start[0] + i * a_step, type), y = read_element(b, start[1] + i * b_step, type);
    if (a_scales) {
      x *= a_scales[start[2] + i / SCALE_BLOCK * a_scale_step];
      y *= b_scales[start[3] + i / SCALE_BLOCK * b_scale_step];
    }
    exact.add_product(x, y);
    squares += x * y * x * y;
  }
  for (int distance = 16; distance; distance /= 2) {
    exact.add(__shfl_xor_sync(~0u, exact.high, distance), __shfl_xor_sync(~0u, exact.low, distance));
    squares += __shfl_xor_sync(~0u, squares, distance);
  }
  if (threadIdx.x == 0) {
    double* result = results + 3 * blockIdx.x;
    result[0] = exact.high;
    result[1] = exact.low;
    result[2] = sqrt(squares);
  }
}
