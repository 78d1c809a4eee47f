// Dynamic quantization of a matrix [lines, K] to FP8 (E4M3), as a program does before each FP8 GEMM.
// Each group's largest value maps to 448, and values round to nearest even. SOURCE is float or Bf16.
// K is a multiple of 8, so a thread moves a pack of 8 values. It is bound by memory, or for a small matrix by the launch.
#include "ptx/fp8_convert.cuh"

struct Bf16 {
  unsigned short bits;
  __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

constexpr int PACK = 8, BLOCK = 128;
constexpr float LARGEST_FP8 = 448;
// A group of zeros needs a factor whose inverse is finite.
constexpr float LEAST_AMAX = 0x1p-100f;

struct alignas(16) Pack {
  SOURCE values[PACK];

  __device__ float amax() const {
    float largest = 0;
    for (int i = 0; i < PACK; ++i) largest = fmaxf(largest, fabsf(values[i]));
    return largest;
  }

  __device__ uint2 times(float factor) const {
    const auto pair = [&](int i) -> unsigned { return ptx::round_to_e4m3_pair(factor * values[i], factor * values[i + 1]); };
    return {pair(0) | pair(2) << 16, pair(4) | pair(6) << 16};
  }
};

__device__ float scale_for(float amax) { return fmaxf(amax, LEAST_AMAX) / LARGEST_FP8; }

template <int LANES> __device__ float max_over_lanes(float value) {
  for (int distance = LANES / 2; distance; distance /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

__device__ float max_over_block(float value) {
  __shared__ float by_warp[32];
  value = max_over_lanes<32>(value);
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return max_over_lanes<32>(threadIdx.x % 32 < blockDim.x / 32 ? by_warp[threadIdx.x % 32] : 0);
}

// One factor for the tensor takes two kernels. This one finds the largest value that each block sees.
extern "C" __global__ void gemmscope_amax(const Pack* __restrict__ source, int packs, float* by_block) {
  float amax = 0;
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < packs; i += gridDim.x * blockDim.x) amax = fmaxf(amax, Pack(source[i]).amax());
  amax = max_over_block(amax);
  if (threadIdx.x == 0) by_block[blockIdx.x] = amax;
}

// With the grid of gemmscope_amax. Without `scale`, it only casts.
extern "C" __global__ void gemmscope_quantize_tensor(const Pack* __restrict__ source, int packs, const float* by_block,
                                                     uint2* __restrict__ target, float* scale) {
  float factor = 1;
  if (scale) {
    float amax = 0;
    for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) amax = fmaxf(amax, by_block[i]);
    const float found = scale_for(max_over_block(amax));
    if (blockIdx.x == 0 && threadIdx.x == 0) *scale = found;
    factor = 1 / found;
  }
#pragma unroll 4
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < packs; i += gridDim.x * blockDim.x) target[i] = Pack(source[i]).times(factor);
}

// A block for each line. Its second pass finds the line in the cache.
extern "C" __global__ void gemmscope_quantize_lines(const Pack* __restrict__ source, int line_packs,
                                                    uint2* __restrict__ target, float* scales) {
  source += blockIdx.x * line_packs, target += blockIdx.x * line_packs;
  float amax = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < line_packs; i += blockDim.x) amax = fmaxf(amax, Pack(source[i]).amax());
  const float scale = scale_for(max_over_block(amax));
  if (threadIdx.x == 0) scales[blockIdx.x] = scale;
#pragma unroll 4
  for (int i = threadIdx.x; i < line_packs; i += blockDim.x) target[i] = Pack(source[i]).times(1 / scale);
}

// Half a warp for each 1×128 group, which stays in registers.
extern "C" __global__ void gemmscope_quantize_groups(const Pack* __restrict__ source, int lines, int line_packs,
                                                     uint2* __restrict__ target, float* scales, int line_step, int k_step) {
  constexpr int LANES = BLOCK / PACK;
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, groups = (line_packs + LANES - 1) / LANES;
  const int line = thread / LANES / groups, group = thread / LANES % groups, place = group * LANES + thread % LANES;
  const bool inside = line < lines && place < line_packs;
  Pack pack = {};
  if (inside) pack = source[line * line_packs + place];
  const float scale = scale_for(max_over_lanes<LANES>(pack.amax()));
  if (inside) target[line * line_packs + place] = pack.times(1 / scale);
  if (inside && thread % LANES == 0) scales[line * line_step + group * k_step] = scale;
}

// A block for each 128×128 tile. It is for weights, which are quantized once, so its speed does not count.
extern "C" __global__ void gemmscope_quantize_tiles(const Pack* source, int lines, int line_packs, uint2* target,
                                                    float* scales, int line_step, int k_step) {
  constexpr int LANES = BLOCK / PACK;
  const int groups = (line_packs + LANES - 1) / LANES, tile_line = blockIdx.x / groups, group = blockIdx.x % groups;
  const int place = group * LANES + threadIdx.x % LANES, first = tile_line * BLOCK + threadIdx.x / LANES;
  const int end = place < line_packs ? min(lines, (tile_line + 1) * BLOCK) : 0, step = blockDim.x / LANES;
  float amax = 0;
  for (int line = first; line < end; line += step) amax = fmaxf(amax, source[line * line_packs + place].amax());
  const float scale = scale_for(max_over_block(amax));
  if (threadIdx.x == 0) scales[tile_line * line_step + group * k_step] = scale;
  for (int line = first; line < end; line += step) target[line * line_packs + place] = source[line * line_packs + place].times(1 / scale);
}
