// Copies from global to shared memory that bypass the registers and do not stall the thread.
// Before compute capability 8.0 there is no such instruction, and the same calls copy at once.
#pragma once
#include "common/types.cuh"

namespace ptx {

// Fills 16 bytes at `target`: the first `bytes` from `source`, the rest with zeros.
__device__ inline void copy_part_async(void* target, const void* source, int bytes) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
                 "l"(source), "r"(bytes) : "memory");
#else
    using Words = Pack<u32, 4>;
    Words words = bytes ? *static_cast<const Words*>(source) : Words{};
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] &= __funnelshift_lc(~0u, 0, max(8 * bytes - 32 * i, 0));
    *static_cast<Words*>(target) = words;
#endif
}

#define PTX_COPY_ASYNC(CACHE)                                                                  \
    asm volatile("{ .reg .pred zeros; setp.eq.b32 zeros, %3, 0;"                               \
                 "  cp.async." CACHE ".shared.global.L2::128B [%0], [%1], %2, zeros; }"        \
                 ::"r"(shared_address(target)), "l"(source), "n"(BYTES), "r"(int(wanted)) : "memory")

// Copies 4, 8 or 16 bytes if `wanted`, and otherwise writes zeros. Only 16 bytes can bypass L1.
template <int BYTES> __device__ inline void copy_async(void* target, const void* source, bool wanted) {
#if __CUDA_ARCH__ >= 800
    if constexpr (BYTES == 16) PTX_COPY_ASYNC("cg");
    else PTX_COPY_ASYNC("ca");
#else
    using Words = Pack<u32, BYTES / 4>;
    *static_cast<Words*>(target) = wanted ? *static_cast<const Words*>(source) : Words{};
#endif
}

#undef PTX_COPY_ASYNC

// Closes a group of this thread's copies.
__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until no more than the newest PENDING groups are under way.
template <int PENDING> __device__ inline void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

}  // namespace ptx
