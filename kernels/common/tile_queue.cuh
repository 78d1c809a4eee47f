// How the blocks of a grouped GEMM claim their tiles.
//
// Tiles of small groups wait for DRAM and others do not, so blocks that take fixed turns drift apart. Tiles that share
// A or B then run at different times, and each reads it from DRAM again. A block that claims the next tile whenever it
// is ready keeps neighbours together. Its producer makes the claim, and tells the other warps through this queue.
#pragma once
#include "common/problem.cuh"
#include "ptx/barriers.cuh"

// The ring keeps the producer within STAGES tiles of every warp, so nobody has to free a slot.
class TileQueue {
    static constexpr u32 SLOTS = STAGES + 1;
    struct {
        ptx::Barrier told;
        u32 index;
    } slots[SLOTS];

public:
    // By one thread, before the ring is set up.
    __device__ void set_up() {
#pragma unroll
        for (int i = 0; i < SLOTS; ++i) slots[i].told.init(1);
        if (CLUSTER > 1) ptx::publish_barriers();
    }

    // By one thread of the cluster, once for each turn.
    __device__ void tell(u32 turn, u32 index) {
        auto& slot = slots[turn % SLOTS];
        if constexpr (CLUSTER == 1) {
            slot.index = index;
            slot.told.arrive();
        } else {
#pragma unroll
            for (int rank = 0; rank < CLUSTER; ++rank) slot.told.deliver_in_block(rank, slot.index, index + rank);
        }
    }

    __device__ u32 hear(u32 turn) {
        auto& slot = slots[turn % SLOTS];
        slot.told.wait(turn / SLOTS % 2);
        return slot.index;
    }
};
