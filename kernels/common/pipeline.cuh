// The main loop of simt.cu, wmma.cu and the mma kernels: a ring of STAGES K tiles in shared memory, filled by
// cp.async several K tiles ahead, and two sets of fragments in registers, loaded one step ahead.
// A K tile can be multiplied sooner than global memory answers, so one K tile ahead is not enough.
#pragma once
#include "common/k_tiles.cuh"
#include "common/schedule.cuh"
#include "ptx/dependent_launch.cuh"
#if FALLBACK
#include "common/fallback.cuh"
#endif

constexpr int WARP_M = TILE_M / WARPS_M, WARP_N = TILE_N / WARPS_N;
static_assert(THREADS == 32 * WARPS_M * WARPS_N && STAGES >= 2);

// Computes this block's tiles. `Warp` is one warp's WARP_M x WARP_N part of a tile, and supplies:
//   KTileA, KTileB, STEP_K     the layouts in shared memory, and the depth of one multiplication
//   COPY_STEPS                 over how many steps the copying of a K tile is spread
//   STREAM_K_RUN               with stream-K: how many accumulators move in one access
//   Fragments::load(...)       one step's operands, from shared memory to registers
//   multiply(fragments)        adds their product to its accumulators
//   end_run()                  in f32 with COMPENSATED: called after every second K tile, and with SHORT_RUNS every 4 steps
//   store(...)                 writes the accumulators to C; it may use the shared memory that it is handed
template <class Warp> __device__ inline void run_pipeline(const Problem& p) {
    struct Stage {
        typename Warp::KTileA a;
        typename Warp::KTileB b;
    };
    static_assert(STAGES * sizeof(Stage) == SHARED_BYTES);
    extern __shared__ __align__(128) char shared[];
    Stage* stages = reinterpret_cast<Stage*>(shared);

    constexpr int STEPS = TILE_K / Warp::STEP_K;
    static_assert(STEPS % 2 == 0, "the two sets of fragments alternate");
    static_assert(Warp::COPY_STEPS < STEPS);
    constexpr bool IN_RUNS = COMPENSATED && is_same<Element, f32>;
    const int row = warp_index() / WARPS_N * WARP_M, column = warp_index() % WARPS_N * WARP_N;

    ptx::wait_for_previous_kernel();
    const bool hopeless = (IS_HYBRID || FALLBACK) && p.hybrid.outlook->hopeless();
    if (IS_HYBRID && hopeless) return;
#if FALLBACK
    if (!hopeless && !p.hybrid.outlook->any_doubts) return;
    if (!hopeless) settle_elements(p, shared);
#endif
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        if (schedule.starts_index()) record_start(p.stamps, schedule.index);
        Tile tile = schedule.tile();
        if (FALLBACK && !hopeless && p.hybrid.doubts_at(tile.input, tile.row, tile.column).count <= Doubts::MOST) continue;

        // One K tile may be ragged. It goes first, so the main loop sees only whole ones. It is the end of K, which keeps
        // the others aligned, unless the terms have to be added in SGEMM's order.
        constexpr bool IN_ORDER = FALLBACK && !COMPENSATED;
        const int k_tiles = ceil_div(tile.k_length, TILE_K), whole_length = (k_tiles - 1) * TILE_K;
        const int ragged_length = tile.k_length - whole_length, ragged_start = IN_ORDER ? -ragged_length : whole_length;
        if (IN_ORDER) tile.k_start += ragged_length;
        Copier<typename Warp::KTileA, A_K_MAJOR> a(p.a, tile, tile.row, p.m);
        Copier<typename Warp::KTileB, B_K_MAJOR> b(p.b, tile, tile.column, p.n);
        a.copy_ragged(stages[0].a, ragged_start, ragged_start + ragged_length);
        b.copy_ragged(stages[0].b, ragged_start, ragged_start + ragged_length);
        ptx::commit_copies();
        const auto copy = [&](int k_tile, Stage& stage, int part, int parts) {
            if (part == 0 && k_tile >= k_tiles) a.stop(), b.stop();
            // An unaligned operand holds four predicates while it is copied. Two at once would need more than there are.
            const int turn = INPUTS_ALIGNED || A_K_MAJOR || B_K_MAJOR ? 0 : parts / 2;
            a.copy_next(stage.a, part, turn ? turn : parts);
            b.copy_next(stage.b, part - turn, parts - turn);
            if (part == parts - 1) ptx::commit_copies();
        };
#pragma unroll 1
        for (int k_tile = 1; k_tile < STAGES - 1; ++k_tile) copy(k_tile, stages[k_tile], 0, 1);
        ptx::wait_for_copies<STAGES - 2>();
        __syncthreads();

        Warp warp;
        typename Warp::Fragments fragments[2];
        fragments[0].load(stages[0].a, stages[0].b, row, column, 0);
        int reading = 0, writing = STAGES - 1;
#pragma unroll 1
        for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                // The ring turns one step early, so the last multiplication hides the next K tile's first loads.
                if (step == STEPS - 1) {
                    ptx::wait_for_copies<STAGES - 2>();
                    __syncthreads();
                    writing = reading;
                    reading = reading == STAGES - 1 ? 0 : reading + 1;
                }
                const int k = (step + 1) % STEPS * Warp::STEP_K;
                fragments[(step + 1) % 2].load(stages[reading].a, stages[reading].b, row, column, k);
                if (step < Warp::COPY_STEPS) copy(k_tile + STAGES - 1, stages[writing], step, Warp::COPY_STEPS);
                warp.multiply(fragments[step % 2]);
                if constexpr (IN_RUNS && SHORT_RUNS)
                    if (step % 4 == 3) warp.end_run();
            }
            // The ragged K tile is a run of its own, so the others start at multiples of 32, as SGEMM's pieces of K do.
            if constexpr (IN_RUNS && !SHORT_RUNS)
                if (k_tile % 2 == 0 || k_tile == k_tiles - 1) warp.end_run();
        }

        ptx::wait_for_copies<0>();
        __syncthreads();
        bool complete = true;
        if constexpr (STREAM_K) {
            using Accumulators = Sum[WARP_M * WARP_N / 32];
            complete = schedule.reduce<Warp::STREAM_K_RUN>(reinterpret_cast<Accumulators&>(warp.accumulators));
        }
        if (complete) warp.store(p, tile, row, column, shared);
        __syncthreads();
        record_end(p.stamps, schedule.index);
    }
}
