// Step 7: FP8 (E4M3) on Hopper, with A and B both K-major, and scale factors by tensor, by row or by block.
//
// The tensor cores keep only about 14 bits as they accumulate FP8 products, and know nothing of scale factors. So, as
// in hybrid.cu, they only ever hold a short run of K: one K tile, which is also one block of 128. The CUDA cores
// multiply each run by its factors, and add it to FP32 accumulators. The warps specialize as in wgmma.cu:
//   - the producer has TMA fill a ring of K tiles (common/ring.cuh), and the warp beside it adds the factors of each
//     (common/fp8_scales.cuh);
//   - the consumer warpgroups take turns: while the tensor cores multiply for one, another scales and adds;
//   - the epilogue stores a tile during the first K tile of the next (common/wgmma_epilogue.cuh).
#include "common/fp8_scales.cuh"
#include "common/wgmma_epilogue.cuh"

static_assert(CONSUMER_WARPS == TILE_M / 16 && !TRANSPOSED);

// A wide tile loads the least for its arithmetic, but leaves no registers for a run as wide. It takes two in turn.
constexpr int RUNS = TILE_N > 192 ? 2 : 1, RUN_N = TILE_N / RUNS;

struct Shared {
    Staging staging[CONSUMER_WARPS];
    Ring ring;

    // They start in the ring's padding, behind its barriers, or the widest tile would lose a stage to them.
    __device__ StageFactors* factors() { return reinterpret_cast<StageFactors*>(ring.emptied + STAGES); }
};
static_assert(sizeof(Shared) <= SHARED_BYTES &&
              sizeof(Shared) - 1024 + STAGES * (2 * sizeof(ptx::Barrier) + sizeof(StageFactors)) <= GROUP_INDEX_START);

using Accumulators = float[TILE_N / 2];
using Run = float[RUN_N / 2];

// Multiplies the next K tile and adds it to the accumulators. The FIRST of a tile replaces them instead, so until
// then their registers can hold the last tile's results.
template <bool FIRST>
__device__ inline void add_k_tile(Shared& shared, Reader& reader, Epilogue& epilogue, int warp, Run& run,
                                  Accumulators& accumulators) {
    const Operands operands = reader.wait_for_next();
    const StageFactors& factors = shared.factors()[reader.stage()];
#pragma unroll
    for (int part = 0; part < RUNS; ++part) {
        const u64 b = ptx::advance_operand(operands.b, part, RUN_N * TILE_K);
        ptx::wgmma_fence();
#pragma unroll
        for (int step = 0; step < TILE_K / 32; ++step)
            ptx::wgmma<fp8, RUN_N, true, true>(run, ptx::advance_operand(operands.a, step, TileA::STEP_BYTES),
                                               ptx::advance_operand(b, step, TileB::STEP_BYTES), step > 0);
        const bool last = part == RUNS - 1;
        if (last) reader.commit<true>();
        else ptx::wgmma_commit();

        // While the tensor cores work.
        if (FIRST && last) epilogue.flush();
        float scale[SPANS][2];
#pragma unroll
        for (int i = 0; i < 2 * SPANS; ++i)
            scale[i / 2][i % 2] = BY_BLOCK ? factors.rows[warp][lane_index() / 4][i % 2] * factors.spans[i / 2] : 1;
        reader.finish(run, last);

#pragma unroll
        for (int i = 0; i < RUN_N / 2; ++i) {
            const int place = part * RUN_N / 2 + i;
            const float factor = scale[2 * place / SPAN][i / 2 % 2];
            accumulators[place] = FIRST ? run[i] * factor : fmaf(run[i], factor, accumulators[place]);
        }
        ptx::pin(run);
    }
}

__device__ inline void consume(const Problem& p, const Scales& scales, Shared& shared, const ptx::TensorMap& c, int warp) {
    constexpr u32 LAST_TO_FINISH = 128 * (CONSUMERS - 1);  // the thread that takes the timestamps
    Reader reader(shared.ring, warp);
    Epilogue epilogue(p, c, shared.staging[warp]);
    if (C_ALIGNED && warp == 0 && ptx::elect_one()) ptx::prefetch(c);
    ptx::wait_for_previous_kernel();
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        if (schedule.starts_index()) record_start(p.stamps, schedule.index, LAST_TO_FINISH);
        Accumulators accumulators;
        Run run = {};
        const Tile tile = schedule.tile();
        if (has_no_rows(tile, warp)) {
            epilogue.flush();
            reader.pass_over(tile);
            record_end(p.stamps, schedule.index, LAST_TO_FINISH);
            continue;
        }
        const TileFactors factors(p, scales, tile, 16 * warp);
        int k_tiles_left = u32(tile.k_length - 1) / TILE_K;
        add_k_tile<true>(shared, reader, epilogue, warp, run, accumulators);
#pragma unroll 1
        for (; k_tiles_left > 0; --k_tiles_left) add_k_tile<false>(shared, reader, epilogue, warp, run, accumulators);

        factors.apply(accumulators);
        const bool complete = schedule.reduce<4>(accumulators);
        epilogue.accept(tile, 16 * warp, accumulators, complete);
        epilogue.step();
        record_end(p.stamps, schedule.index, LAST_TO_FINISH);
    }
    epilogue.finish();
}

extern "C" __global__ void __maxnreg__(REGISTERS) IN_CLUSTERS
ENTRY(const __grid_constant__ ptx::TensorMap a, const __grid_constant__ ptx::TensorMap a_edge,
      const __grid_constant__ ptx::TensorMap b, const __grid_constant__ ptx::TensorMap b_edge,
      const __grid_constant__ ptx::TensorMap c, const __grid_constant__ Problem p,
      const __grid_constant__ Factors of_a, const __grid_constant__ Factors of_b) {
    const Scales scales = {of_a, of_b};
    extern __shared__ __align__(1024) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const auto consumer = [&](int warp) { consume(p, scales, shared, c, warp); };
    const auto assistant = [&] { load_factors(p, scales, shared.ring, shared.factors()); };
    if constexpr (BY_BLOCK) specialize_warps(p, shared.ring, {a, a_edge}, {b, b_edge}, consumer, assistant);
    else specialize_warps(p, shared.ring, {a, a_edge}, {b, b_edge}, consumer);
}
