// Hopper's barriers in shared memory, which count both arrivals and bytes, and its clusters of blocks.
#pragma once
#include "common/types.cuh"

namespace ptx {

// A phase ends when all arrivals have come and all announced bytes have landed. Then the next begins.
struct Barrier {
    u64 state;

    __device__ void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }

    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    __device__ void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                     "r"(bytes) : "memory");
    }

    // Arrives once this thread's cp.async copies so far have landed.
    __device__ void arrive_after_copies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this)) : "memory");
    }

    // Arrives at this barrier's twin in the cluster's block number `rank`.
    __device__ void arrive_in_block(int rank) {
        asm volatile("{ .reg .b32 twin;"
                     "  mapa.shared::cluster.u32 twin, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(this)),
                     "r"(rank) : "memory");
    }

    // The same, with a value for that block's twin of `word`, which has landed when the phase ends.
    __device__ void deliver_in_block(int rank, u32& word, u32 value) {
        asm volatile("{ .reg .b32 twin, target;"
                     "  mapa.shared::cluster.u32 twin, %0, %1;"
                     "  mapa.shared::cluster.u32 target, %2, %1;"
                     "  mbarrier.arrive.expect_tx.shared::cluster.b64 _, [twin], 4;"
                     "  st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [target], %3, [twin]; }"
                     ::"r"(shared_address(this)), "r"(rank), "r"(shared_address(&word)), "r"(value) : "memory");
    }

    // Waits for the end of the phase with this parity. On a new barrier, parity 1 counts as ended.
    __device__ void wait(u32 parity) {
        asm volatile("{ .reg .pred ended;"
                     "  again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
                     "  @!ended bra again; }" ::"r"(shared_address(this)), "r"(parity) : "memory");
    }
};

// Makes new barriers visible to TMA and to the other blocks of the cluster.
__device__ inline void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// One group of warps signals, without waiting, and another waits for that. THREADS_OF_BOTH counts the two.
template <int THREADS_OF_BOTH> __device__ inline void signal_warps() {
    asm volatile("bar.arrive 1, %0;" ::"n"(THREADS_OF_BOTH) : "memory");
}
template <int THREADS_OF_BOTH> __device__ inline void wait_for_signal() {
    asm volatile("bar.sync 1, %0;" ::"n"(THREADS_OF_BOTH) : "memory");
}

// True in one lane of a whole warp. Unlike a test of the lane's number, it lets the compiler
// keep what follows in uniform registers.
__device__ inline bool elect_one() {
    u32 elected;
    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.u32 %0, 1, 0, one; }" : "=r"(elected));
    return elected;
}

}  // namespace ptx
