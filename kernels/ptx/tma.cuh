// Hopper's Tensor Memory Accelerator (TMA). One thread names a box of a tensor, and TMA moves and swizzles it.
// Outside the tensor it reads zeros and writes nothing.
#pragma once
#include "ptx/barriers.cuh"

namespace ptx {

// Opaque; gemmscope/library/tensor_maps.py builds it.
struct alignas(64) TensorMap {
    u64 words[16];
};

__device__ inline void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Loads a box, and counts its bytes on `landed`. With BLOCKS > 1, one read from L2 serves the same
// address and barrier in each block of the cluster that `ranks` has a bit for.
template <int BLOCKS>
__device__ inline void load_box(void* target, Barrier& landed, const TensorMap& map, int matrix, int row, int column,
                                u16 ranks = (1 << BLOCKS) - 1) {
    if constexpr (BLOCKS == 1)
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(target)), "l"(&map), "r"(column),
                     "r"(row), "r"(matrix), "r"(shared_address(&landed)) : "memory");
    else
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                     "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(target)), "l"(&map), "r"(column),
                     "r"(row), "r"(matrix), "r"(shared_address(&landed)), "h"(ranks) : "memory");
}

__device__ inline void store_box(const void* source, const TensorMap& map, int matrix, int row, int column) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
                 "r"(column), "r"(row), "r"(matrix), "r"(shared_address(source)) : "memory");
}

__device__ inline void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until TMA has read what this thread's stores named, so that it may be overwritten.
__device__ inline void wait_until_stores_have_read() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

// TMA sees a thread's ordinary writes to shared memory only after this fence.
__device__ inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace ptx
