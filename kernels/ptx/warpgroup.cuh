// Instructions of a warpgroup, four warps that act as one. They exist only in the sm_90a target.
#pragma once
#include "common/types.cuh"

namespace ptx {

// Registers per thread, handed back to the block's pool or taken from it.
template <int COUNT> __device__ inline void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT> __device__ inline void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

#define STORE_MATRICES(ORDER)                                                                                  \
    if constexpr (COUNT == 4)                                                                                  \
        asm volatile("stmatrix.sync.aligned.m8n8.x4" ORDER ".shared.b16 [%0], {%1, %2, %3, %4};"               \
                     :: "r"(shared_address(row)), "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]) : "memory");      \
    else                                                                                                       \
        asm volatile("stmatrix.sync.aligned.m8n8.x2" ORDER ".shared.b16 [%0], {%1, %2};"                       \
                     :: "r"(shared_address(row)), "r"(x[0]), "r"(x[1]) : "memory")

// The reverse of ldmatrix, for four or two matrices: lane l names row l % 8 of matrix l / 8, or of its transpose.
template <int COUNT, bool TRANSPOSE> __device__ inline void store_matrices(void* row, const u32* x) {
    if constexpr (TRANSPOSE) { STORE_MATRICES(".trans"); }
    else { STORE_MATRICES(""); }
}

#undef STORE_MATRICES

// Tells wgmma where an operand lies in shared memory: in swizzled rows of 128 bytes, eight rows to a
// group. An operand that is not K-major continues `box_bytes` further on after each 64 columns.
__device__ inline u64 describe_operand(const void* start, u32 box_bytes) {
    constexpr u64 GROUP_BYTES = 1024, SWIZZLE_128 = 1;
    const u32 place = (shared_address(start) & 0x3FFFF) >> 4 | box_bytes >> 4 << 16;
    return place | GROUP_BYTES >> 4 << 32 | SWIZZLE_128 << 62;
}

// The same operand some steps further on. The address cannot overflow its field, so 32-bit arithmetic will do.
__device__ inline u64 advance_operand(u64 operand, u32 steps, u32 step_bytes) {
    return operand >> 32 << 32 | u32(operand) + steps * (step_bytes / 16);
}

// wgmma runs in the background. A batch opens with the fence and closes with the commit.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> __device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the accumulators across this point, such as ahead of a wait.
template <int COUNT> __device__ inline void pin(float (&accumulators)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(accumulators[i])::"memory");
}

// PTX wants every accumulator spelled out. COLUMNS_N applies its macros to the numbers of the N / 2 accumulators.
#define COLUMNS_16(FIRST, NEXT) FIRST(0, 1, 2, 3, 4, 5, 6, 7)
#define COLUMNS_32(FIRST, NEXT) COLUMNS_16(FIRST, NEXT) NEXT(8, 9, 10, 11, 12, 13, 14, 15)
#define COLUMNS_48(FIRST, NEXT) COLUMNS_32(FIRST, NEXT) NEXT(16, 17, 18, 19, 20, 21, 22, 23)
#define COLUMNS_64(FIRST, NEXT) COLUMNS_48(FIRST, NEXT) NEXT(24, 25, 26, 27, 28, 29, 30, 31)
#define COLUMNS_80(FIRST, NEXT) COLUMNS_64(FIRST, NEXT) NEXT(32, 33, 34, 35, 36, 37, 38, 39)
#define COLUMNS_96(FIRST, NEXT) COLUMNS_80(FIRST, NEXT) NEXT(40, 41, 42, 43, 44, 45, 46, 47)
#define COLUMNS_112(FIRST, NEXT) COLUMNS_96(FIRST, NEXT) NEXT(48, 49, 50, 51, 52, 53, 54, 55)
#define COLUMNS_128(FIRST, NEXT) COLUMNS_112(FIRST, NEXT) NEXT(56, 57, 58, 59, 60, 61, 62, 63)
#define COLUMNS_144(FIRST, NEXT) COLUMNS_128(FIRST, NEXT) NEXT(64, 65, 66, 67, 68, 69, 70, 71)
#define COLUMNS_160(FIRST, NEXT) COLUMNS_144(FIRST, NEXT) NEXT(72, 73, 74, 75, 76, 77, 78, 79)
#define COLUMNS_176(FIRST, NEXT) COLUMNS_160(FIRST, NEXT) NEXT(80, 81, 82, 83, 84, 85, 86, 87)
#define COLUMNS_192(FIRST, NEXT) COLUMNS_176(FIRST, NEXT) NEXT(88, 89, 90, 91, 92, 93, 94, 95)
#define COLUMNS_208(FIRST, NEXT) COLUMNS_192(FIRST, NEXT) NEXT(96, 97, 98, 99, 100, 101, 102, 103)
#define COLUMNS_224(FIRST, NEXT) COLUMNS_208(FIRST, NEXT) NEXT(104, 105, 106, 107, 108, 109, 110, 111)
#define COLUMNS_240(FIRST, NEXT) COLUMNS_224(FIRST, NEXT) NEXT(112, 113, 114, 115, 116, 117, 118, 119)
#define COLUMNS_256(FIRST, NEXT) COLUMNS_240(FIRST, NEXT) NEXT(120, 121, 122, 123, 124, 125, 126, 127)
#define NAMES(a, b, c, d, e, f, g, h) "%" #a ", %" #b ", %" #c ", %" #d ", %" #e ", %" #f ", %" #g ", %" #h
#define MORE_NAMES(...) ", " NAMES(__VA_ARGS__)
#define BIND(i) "+f"(accumulators[i])
#define OPERANDS(a, b, c, d, e, f, g, h) BIND(a), BIND(b), BIND(c), BIND(d), BIND(e), BIND(f), BIND(g), BIND(h)
#define MORE_OPERANDS(...) , OPERANDS(__VA_ARGS__)
#define WGMMA_OF(TYPE, WIDTH, A, B, ADD, TRANSPOSE_A, TRANSPOSE_B)                                              \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                                             \
                 "  wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32." TYPE "." TYPE                          \
                 "  {" COLUMNS_##WIDTH(NAMES, MORE_NAMES) "}, %" #A ", %" #B ", add, 1, 1, %" #TRANSPOSE_A      \
                 ", %" #TRANSPOSE_B "; }"                                                                       \
                 : COLUMNS_##WIDTH(OPERANDS, MORE_OPERANDS)                                                     \
                 : "l"(a), "l"(b), "r"(int(add)), "n"(int(!A_IS_K_MAJOR)), "n"(int(!B_IS_K_MAJOR)))
#define WGMMA_OF_FP8(WIDTH, A, B, ADD, ...)                                                                     \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %" #ADD ", 0;"                                             \
                 "  wgmma.mma_async.sync.aligned.m64n" #WIDTH "k32.f32.e4m3.e4m3"                               \
                 "  {" COLUMNS_##WIDTH(NAMES, MORE_NAMES) "}, %" #A ", %" #B ", add, 1, 1; }"                   \
                 : COLUMNS_##WIDTH(OPERANDS, MORE_OPERANDS) : "l"(a), "l"(b), "r"(int(add)))
// The width, then the numbers of the five operands that follow the accumulators.
#define WGMMA(WIDTH, ...)                                                                  \
    if constexpr (N == WIDTH && is_same<T, fp8>) WGMMA_OF_FP8(WIDTH, __VA_ARGS__);         \
    else if constexpr (N == WIDTH && is_same<T, f16>) WGMMA_OF("f16", WIDTH, __VA_ARGS__); \
    else if constexpr (N == WIDTH) WGMMA_OF("bf16", WIDTH, __VA_ARGS__)

// accumulators = A[64,16] B[16,N], plus their old values if `add`. Warp w holds rows 16w to 16w + 15,
// as N / 8 blocks in the layout of mma.sync. FP8 takes 32 of K at a time, and only K-major operands.
template <class T, int N, bool A_IS_K_MAJOR, bool B_IS_K_MAJOR>
__device__ inline void wgmma(float (&accumulators)[N / 2], u64 a, u64 b, bool add) {
    static_assert(N % 16 == 0 && N <= 256 && (sizeof(T) == 2 || (A_IS_K_MAJOR && B_IS_K_MAJOR)));
    WGMMA(16, 8, 9, 10, 11, 12);
    WGMMA(32, 16, 17, 18, 19, 20);
    WGMMA(48, 24, 25, 26, 27, 28);
    WGMMA(64, 32, 33, 34, 35, 36);
    WGMMA(80, 40, 41, 42, 43, 44);
    WGMMA(96, 48, 49, 50, 51, 52);
    WGMMA(112, 56, 57, 58, 59, 60);
    WGMMA(128, 64, 65, 66, 67, 68);
    WGMMA(144, 72, 73, 74, 75, 76);
    WGMMA(160, 80, 81, 82, 83, 84);
    WGMMA(176, 88, 89, 90, 91, 92);
    WGMMA(192, 96, 97, 98, 99, 100);
    WGMMA(208, 104, 105, 106, 107, 108);
    WGMMA(224, 112, 113, 114, 115, 116);
    WGMMA(240, 120, 121, 122, 123, 124);
    WGMMA(256, 128, 129, 130, 131, 132);
}

#undef NAMES
#undef MORE_NAMES
#undef BIND
#undef OPERANDS
#undef MORE_OPERANDS

}  // namespace ptx
