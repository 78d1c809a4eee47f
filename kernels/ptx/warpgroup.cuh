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

// The reverse of ldmatrix: lane l names row l % 8 of matrix l / 8.
__device__ inline void store_matrices(void* row, const u32* x) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
                 "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]) : "memory");
}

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

// Keeps the compiler from moving a use of the sums across this point, such as ahead of a wait.
template <int COUNT> __device__ inline void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// PTX wants every register of the sums spelled out.
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define NAMES_32 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", " \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_96 NAMES_64 ", " \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_128 NAMES_96 ", " \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WGMMA_OF(TYPE, SHAPE, NAMES, A_B, ADD, TRANSPOSES, ...)                                      \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " ADD ", 0;"                                    \
                 "  wgmma.mma_async.sync.aligned." SHAPE ".f32." TYPE "." TYPE " {" NAMES "}, " A_B  \
                 ", add, 1, 1, " TRANSPOSES "; }"                                                    \
                 : __VA_ARGS__ : "l"(a), "l"(b), "r"(int(add)), "n"(int(!A_IS_K_MAJOR)), "n"(int(!B_IS_K_MAJOR)))
#define WGMMA(...)                                               \
    if constexpr (is_same<T, f16>) WGMMA_OF("f16", __VA_ARGS__); \
    else WGMMA_OF("bf16", __VA_ARGS__)

// sums = A[64,16] B[16,N], plus the old sums if `add`. Warp w holds rows 16w to 16w + 15,
// as N / 8 blocks in the layout of mma.sync.
template <class T, int N, bool A_IS_K_MAJOR, bool B_IS_K_MAJOR>
__device__ inline void wgmma(float (&sums)[N / 2], u64 a, u64 b, bool add) {
    static_assert(N == 64 || N == 128 || N == 192 || N == 256);
    if constexpr (N == 64) {
        WGMMA("m64n64k16", NAMES_32, "%32, %33", "%34", "%35, %36", SUMS_32(0));
    } else if constexpr (N == 128) {
        WGMMA("m64n128k16", NAMES_64, "%64, %65", "%66", "%67, %68", SUMS_32(0), SUMS_32(32));
    } else if constexpr (N == 192) {
        WGMMA("m64n192k16", NAMES_96, "%96, %97", "%98", "%99, %100", SUMS_32(0), SUMS_32(32), SUMS_32(64));
    } else {
        WGMMA("m64n256k16", NAMES_128, "%128, %129", "%130", "%131, %132", SUMS_32(0), SUMS_32(32),
              SUMS_32(64), SUMS_32(96));
    }
}

}  // namespace ptx
