// Element types, and the few integer helpers that NVRTC has no standard library for.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

// Named as in gemmscope's notation. The narrow types are only ever moved, so their bits are enough,
// and leaving out cuda_fp16.h shortens every compilation.
using f64 = double;
using f32 = float;
using tf32 = float;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct fp8 { unsigned char bits; };  // E4M3

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <bool CONDITION, class Yes, class No> struct Choose { using type = Yes; };
template <class Yes, class No> struct Choose<false, Yes, No> { using type = No; };

// Neighbouring values that move in one instruction.
template <class T, int COUNT> struct alignas(sizeof(T) * COUNT) Pack {
    T values[COUNT];
    __device__ T& operator[](int i) { return values[i]; }
    __device__ const T& operator[](int i) const { return values[i]; }
};

// For positive x, up to the largest int.
__device__ constexpr int ceil_div(int x, int step) { return (x - 1) / step + 1; }

__device__ inline int lane_index() { return threadIdx.x % 32; }

// The shuffle tells the compiler that the value is the same across the warp.
__device__ inline int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

__device__ inline u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
