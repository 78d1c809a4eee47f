// Step 6: an f32 GEMM on the tensor cores and the CUDA cores at once, on Hopper.
//
// split_f32.cu has written each value as a high and a low FP16 part. Of the four products of parts, low x low is
// too small to matter, and the tensor cores make the other three. But they truncate as they accumulate, which over
// a long K costs far more than FP32's rounding. So they only ever hold a short run of K, and the CUDA cores add
// each run to the accumulators. Ootomo and Yokota (2022) analyse both ideas. The warps specialize as in wgmma.cu:
//   - the producer has TMA fill a ring of K tiles, each with 32 high and 32 low parts to a row (common/ring.cuh);
//   - each consumer warpgroup starts the products of a K tile, and adds a finished run while they are in flight;
//   - the epilogue undoes the scaling (common/hybrid_epilogue.cuh).
// Elements that the parts may not hold are then computed again by simt.cu: see common/lines.cuh.
#include "common/compensated.cuh"
#include "common/hybrid_epilogue.cuh"
#include "common/pacing.cuh"
#include "common/ring.cuh"

static_assert(A_K_MAJOR && B_K_MAJOR && CONSUMER_WARPS == TILE_M / 16);

// In steps of 16 elements along a row of a K tile.
constexpr int HIGH = 0, LOW = 2;
// In K tiles. A run twice as long is under 1% faster, and loses twice as much to truncation.
constexpr int RUN = 2;
// Truncation is towards zero, so runs of that length come out too small: by this share, if their terms' signs are mixed.
constexpr float SHORTFALL = COMPENSATED ? 0 : 9.5e-8f;
// In K tiles. The cross products are 2^11 times smaller, and so is what truncation takes from them.
constexpr int CROSS_RUN = 128;

using Accumulators = float[TILE_N / 2];

// Starts high x high of one K tile, or with CROSS the two products that have a low part.
template <bool CROSS> __device__ inline void multiply(const Operands& operands, Accumulators& run, bool add) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
        operands.multiply(run, (CROSS ? LOW : HIGH) + step, HIGH + step, add || step > 0);
        if (CROSS) operands.multiply(run, HIGH + step, LOW + step, true);
    }
}

// The low parts are scaled, so the cross products have a run of their own. They go last in each K tile, and keep
// the tensor cores busy while the CUDA cores add a run of high x high.
__device__ inline void add_runs(Reader& reader, Accumulators& accumulators, Accumulators& run, int k_tiles) {
    Accumulators cross = {};
#pragma unroll 1
    for (int done = 0; done < k_tiles;) {
        const int start = done;
#pragma unroll 1
        do {
            const Operands operands = reader.wait_for_next();
            ptx::wgmma_fence();
            multiply<false>(operands, run, done > start);
            ptx::wgmma_commit();
            multiply<true>(operands, cross, true);
            reader.commit<false>(done > 0);
        } while (++done < min(start + RUN, k_tiles));
        ptx::pin(run);
#pragma unroll
        for (int i = 0; i < TILE_N / 2; ++i) accumulators[i] += run[i];
        ptx::pin(run);
    }
    reader.finish(cross);
#pragma unroll
    for (int i = 0; i < TILE_N / 2; ++i) accumulators[i] += cross[i] * (1 / LOW_SCALE);
}

__device__ inline void accumulate(Reader& reader, Accumulators& accumulators, int k_tiles_left) {
    Accumulators run = {};
    if constexpr (COMPENSATED) {
        Accumulators cross = {};
#pragma unroll 1
        for (; k_tiles_left > 0; --k_tiles_left) {
            const Operands operands = reader.wait_for_next();
            ptx::wgmma_fence();
            multiply<true>(operands, cross, false), multiply<false>(operands, run, true);
            reader.commit<true>();
            reader.finish(run), ptx::pin(cross);
#pragma unroll
            for (int i = 0; i < TILE_N / 2; ++i) fold(accumulators[i], run[i] += cross[i] * (1 / LOW_SCALE));
            ptx::pin(run), ptx::pin(cross);
        }
    } else {
#pragma unroll 1
        for (; k_tiles_left > 0; k_tiles_left -= CROSS_RUN) add_runs(reader, accumulators, run, min(CROSS_RUN, k_tiles_left));
    }
}

__device__ inline void consume(const Problem& p, Ring& ring, int warp) {
    constexpr u32 LAST_TO_FINISH = 32 * CONSUMER_WARPS - 128;  // the thread that takes the timestamps
    Reader reader(ring, warp);
    Pacing pacing(p);
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        if (schedule.starts_index()) record_start(p.stamps, schedule.index, LAST_TO_FINISH);
        Accumulators accumulators = {};
        accumulate(reader, accumulators, schedule.tile().k_length / TILE_K);
        pacing.arrive();
        if (schedule.reduce<4>(accumulators))
            HybridEpilogue<TILE_N>(p, schedule.tile(), 16 * warp, 0).store(accumulators, SHORTFALL);
        record_end(p.stamps, schedule.index, LAST_TO_FINISH);
        pacing.wait_for_wave(schedule);
    }
}

extern "C" __global__ void __maxnreg__(REGISTERS) IN_CLUSTERS
ENTRY(const __grid_constant__ ptx::TensorMap a, const __grid_constant__ ptx::TensorMap a_edge,
      const __grid_constant__ ptx::TensorMap b, const __grid_constant__ ptx::TensorMap b_edge,
      const __grid_constant__ Problem p) {
    static_assert(sizeof(Ring) <= SHARED_BYTES);
    extern __shared__ __align__(1024) char memory[];
    Ring& ring = *reinterpret_cast<Ring*>(memory);
    specialize_warps(p, ring, {a, a_edge}, {b, b_edge}, [&](int warp) { consume(p, ring, warp); });
}
