// Reading and writing one element of any precision. The type is a run-time value, so one build serves them all.
#pragma once

#define FOR_EACH(i, count) \
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

enum Element { F64, F32, F16, BF16, I8, FP8, I32 };

__device__ __forceinline__ float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// E4M3 is a half with one exponent bit and seven mantissa bits fewer, and a bias that is 8 lower.
__device__ __forceinline__ float fp8_to_float(unsigned char bits) {
  return 256.0f * half_to_float((bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

__device__ __forceinline__ unsigned char float_to_fp8(float value) {
  const unsigned short bits = float_to_half(value / 256.0f);
  return (bits >> 8 & 0x80) | (((bits & 0x3fff) + 0x40) >> 7);
}

__device__ __forceinline__ double read_element(const void* array, long long i, int type) {
  switch (type) {
    case F64: return static_cast<const double*>(array)[i];
    case F32: return static_cast<const float*>(array)[i];
    case F16: return half_to_float(static_cast<const unsigned short*>(array)[i]);
    case BF16: return __uint_as_float(unsigned(static_cast<const unsigned short*>(array)[i]) << 16);
    case I8: return static_cast<const signed char*>(array)[i];
    case FP8: return fp8_to_float(static_cast<const unsigned char*>(array)[i]);
    default: return static_cast<const int*>(array)[i];
  }
}

// Rounds to the nearest value of the type.
__device__ __forceinline__ void write_element(void* array, long long i, int type, double value) {
  const unsigned bits = __float_as_uint(value);
  switch (type) {
    case F64: static_cast<double*>(array)[i] = value; break;
    case F32: static_cast<float*>(array)[i] = value; break;
    case F16: static_cast<unsigned short*>(array)[i] = float_to_half(value); break;
    case BF16: static_cast<unsigned short*>(array)[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
    case I8: static_cast<signed char*>(array)[i] = rint(value); break;
    case FP8: static_cast<unsigned char*>(array)[i] = float_to_fp8(value); break;
    default: static_cast<int*>(array)[i] = rint(value);
  }
}
