// Step 5: Hopper's tensor cores through TMA and wgmma, in f16 or bf16.
//
// mma.sync needs its operands in registers, and on Hopper cannot be fed at the tensor cores' full rate.
// wgmma reads them from shared memory, in either layout, and runs asynchronously. So the warps specialize:
//   - the producer, one thread, has TMA fill a ring of K tiles in shared memory (common/ring.cuh);
//   - each consumer warpgroup multiplies 64 rows of the tile of C, or two such slabs where it has 256;
//   - its epilogue stores them during the next tile's main loop (common/wgmma_epilogue.cuh).
// The kernel is persistent, so the ring is already full when a block starts on its next tile.
#include "common/ring.cuh"
#include "common/wgmma_epilogue.cuh"

constexpr int SLAB_ROWS = 16 * CONSUMER_WARPS, SLABS = TILE_M / SLAB_ROWS;
static_assert(SLABS == 1 || (SLABS == 2 && !STREAM_K && !GROUPED));

// By how many K tiles one of two warpgroups can get ahead, while the other holds a stage of the ring.
// A narrow tile has too little to store for that to pay, and in a group the second may have no rows.
constexpr int LEAD = CONSUMERS == 2 && TILE_N >= 128 && !GROUPED ? STAGES - 1 : 0;

struct Shared {
    Staging staging[CONSUMER_WARPS];
    Ring ring;
};
static_assert(sizeof(Shared) <= SHARED_BYTES && sizeof(Shared) - 1024 + 2 * STAGES * sizeof(ptx::Barrier) <= GROUP_INDEX_START);

using Accumulators = float[SLABS][TILE_N / 2];

// Starts the product of the next K tile.
template <bool FIRST = false> __device__ inline void multiply(Reader& reader, Accumulators& accumulators) {
    const Operands operands = reader.wait_for_next();
    ptx::wgmma_fence();
#pragma unroll
    for (int step = 0; step < TILE_K / 16; ++step) {
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab) {
            const Operands rows = {ptx::advance_operand(operands.a, slab * SLAB_ROWS, 128), operands.b};
            rows.multiply(accumulators[slab], step, step, !FIRST || step > 0);
        }
    }
    reader.commit<FIRST>();
}

__device__ inline void consume(const Problem& p, Shared& shared, const ptx::TensorMap& c, int warp) {
    constexpr u32 LAST_TO_FINISH = 128 * (CONSUMERS - 1);  // the thread that takes the timestamps
    Reader reader(shared.ring, warp);
    Epilogue epilogue(p, c, shared.staging[warp]);
    Accumulators accumulators;
    if (C_ALIGNED && warp == 0 && ptx::elect_one()) ptx::prefetch(c);
    ptx::wait_for_previous_kernel();
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        if (schedule.starts_index()) record_start(p.stamps, schedule.index, LAST_TO_FINISH);
        const Tile tile = schedule.tile();
        if (has_no_rows(tile, warp)) {
            epilogue.flush();
            reader.pass_over(tile);
            record_end(p.stamps, schedule.index, LAST_TO_FINISH);
            continue;
        }
        int k_tiles_left = u32(tile.k_length - 1) / TILE_K;
        multiply<true>(reader, accumulators);
#pragma unroll 1
        for (; k_tiles_left > 0 && epilogue.busy(); --k_tiles_left) {
            multiply(reader, accumulators);
            epilogue.step();
        }
#pragma unroll 1
        for (; k_tiles_left > LEAD; --k_tiles_left) multiply(reader, accumulators);
        // No next tile hides the stores of the last one. So the first warpgroup has the tensor cores to itself
        // for its last K tiles, and stores its rows while the second catches up.
        const bool staggered = LEAD > 0 && schedule.is_last();
        if (staggered && warp >= 4) ptx::wait_for_signal<32 * CONSUMER_WARPS>();
#pragma unroll 1
        for (; LEAD > 0 && k_tiles_left > 0; --k_tiles_left) multiply(reader, accumulators);
        if (staggered && warp < 4) ptx::signal_warps<32 * CONSUMER_WARPS>();
        reader.finish(accumulators[0]);

        if constexpr (SLABS == 1) {
            epilogue.flush();
            const bool complete = schedule.reduce<4>(accumulators[0]);
            epilogue.accept(tile, 16 * warp, accumulators[0], complete);
        } else {
            // Two slabs leave no registers for their results to wait in.
            ptx::pin(accumulators[SLABS - 1]);
#pragma unroll
            for (int slab = 0; slab < SLABS; ++slab) {
                Epilogue at_once(p, c, shared.staging[warp]);
                at_once.accept(tile, slab * SLAB_ROWS + 16 * warp, accumulators[slab], true);
                at_once.flush();
            }
        }
        record_end(p.stamps, schedule.index, LAST_TO_FINISH);
    }
    epilogue.finish();
}

extern "C" __global__ void __maxnreg__(REGISTERS) IN_CLUSTERS
ENTRY(const __grid_constant__ ptx::TensorMap a, const __grid_constant__ ptx::TensorMap a_edge,
      const __grid_constant__ ptx::TensorMap b, const __grid_constant__ ptx::TensorMap b_edge,
      const __grid_constant__ ptx::TensorMap c, const __grid_constant__ Problem p) {
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    specialize_warps(p, shared.ring, {a, a_edge}, {b, b_edge}, [&](int warp) { consume(p, shared, c, warp); });
}
