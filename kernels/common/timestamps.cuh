// Where and when each tile ran, for the SM view. With STAMPS=0 all of this compiles to nothing.
#pragma once
#include "common/types.cuh"
#include "ptx/sm_id.cuh"
#include "support/clock.cuh"

// Mirrored by gemmscope/library/arguments.py.
struct Timestamp {
    u32 block, sm;
    u64 start_ns, start_cycle, end_ns, end_cycle;
};

// The start goes to memory at once: held until the end, it would cost the main loop four registers.
__device__ inline void record_start(Timestamp* stamps, u32 tile, u32 thread = 0) {
    if (STAMPS && threadIdx.x == thread) {
        stamps[tile].start_ns = global_ns();
        stamps[tile].start_cycle = clock64();
        stamps[tile].block = blockIdx.x;
        stamps[tile].sm = ptx::sm_id();
    }
}

__device__ inline void record_end(Timestamp* stamps, u32 tile, u32 thread = 0) {
    if (STAMPS && threadIdx.x == thread) {
        stamps[tile].end_ns = global_ns();
        stamps[tile].end_cycle = clock64();
    }
}
