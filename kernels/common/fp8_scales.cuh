// FP8's scale factors, which gemmscope/core/scales.py lays out.
//
// Those by tensor or by row hold for the whole of K, so they are applied once, to a finished tile. Those by block
// change with every K tile, so they travel with it through the ring. A warp beside the producer copies them with
// cp.async, which unlike TMA can start at any row.
#pragma once
#include "common/ring.cuh"
#include "ptx/cp_async.cuh"

constexpr int SCALE_BLOCK = 128;
static_assert(TILE_K == SCALE_BLOCK);

// Mirrored by gemmscope/library/arguments.py.
struct Factors {
    const float* data;
    i64 matrix_step, line_step, k_step;

    __device__ const float* at(int matrix, int line, int k_block = 0) const {
        return data + matrix * matrix_step + line * line_step + k_block * k_step;
    }
};

struct Scales {
    const Factors &a, &b;
};

// Wherever a tile starts, each span of this many of its columns lies within one block of B.
constexpr int SPAN = (TILE_N | SCALE_BLOCK) & -(TILE_N | SCALE_BLOCK), SPANS = TILE_N / SPAN;

// The factors of one K tile. A thread's two rows are eight apart, and their factors lie side by side.
struct alignas(16) StageFactors {
    Pack<float, 2> rows[TILE_M / 16][8];
    float spans[SPANS];
};

// One whole warp runs this, in step with the producer. Stale factors only feed accumulators that are never stored.
__device__ inline void load_factors(const Problem& p, const Scales& scales, Ring& ring, StageFactors* stages) {
    const int lane = lane_index();
    ptx::wait_for_previous_kernel();
    Cursor cursor;
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        const Tile tile = schedule.tile();
        const int first = tile.k_start / TILE_K, rows_left = tile.row_end - tile.row - lane;
        const float* of_a = scales.a.at(tile.input, tile.row, first) + lane;
        const float* of_b = scales.b.at(tile.group, min(u32(tile.column + lane * SPAN), p.n - 1) / SCALE_BLOCK, first);
#pragma unroll 1
        for (int left = ceil_div(tile.k_length, TILE_K); left > 0; --left, cursor.advance()) {
            StageFactors& stage = stages[cursor.stage];
            ring.emptied[cursor.stage].wait(cursor.parity ^ 1);
#pragma unroll
            for (int i = 0; i < TILE_M / 32; ++i)
                if (32 * i < rows_left)
                    ptx::copy_async<4>(&stage.rows[2 * i + lane / 16][lane % 8][lane / 8 % 2], of_a + 32 * i, true);
            if (lane < SPANS) ptx::copy_async<4>(&stage.spans[lane], of_b, true);
            ring.filled[cursor.stage].arrive_after_copies();
            of_a += scales.a.k_step, of_b += scales.b.k_step;
        }
    }
    ptx::commit_copies();
    ptx::wait_for_copies<0>();
}

// A warp's factors by tensor or by row, for the tile's rows `down` to `down` + 15. They are loaded as the tile starts,
// so that the main loop hides the wait. Those of its columns are spread over the lanes, to take few registers.
class TileFactors {
    static constexpr bool BY_TENSOR = Scaling::SCALING == Scaling::tensor, BY_ROW = Scaling::SCALING == Scaling::row;
    float rows[2], columns[ceil_div(TILE_N, 32)];

public:
    __device__ TileFactors(const Problem& p, const Scales& scales, const Tile& tile, int down) {
        const float *of_a = scales.a.at(tile.input, 0), *of_b = scales.b.at(tile.group, 0);
        if constexpr (BY_TENSOR) rows[0] = __ldca(of_a), columns[0] = __ldca(of_b);
        if constexpr (BY_ROW) {
#pragma unroll
            for (u32 i = 0; i < 2; ++i) rows[i] = __ldca(of_a + min(8 * i + tile.row + down + lane_index() / 4, p.m - 1));
#pragma unroll
            for (u32 i = 0; 32 * i < TILE_N; ++i)
                columns[i] = __ldca(of_b + min(32 * i + tile.column + lane_index(), p.n - 1));
        }
    }

    __device__ void apply(float (&accumulators)[TILE_N / 2]) const {
#pragma unroll
        for (int i = 0; (BY_TENSOR || BY_ROW) && i < TILE_N / 4; ++i) {
            const int column = i / 2 * 8 + i % 2, upper = i / 2 * 4 + i % 2;
            const float of_b =
                BY_ROW ? __shfl_sync(~0u, columns[column / 32], column % 32 + lane_index() % 4 * 2) : columns[0];
            accumulators[upper] *= rows[0] * of_b;
            accumulators[upper + 2] *= rows[BY_ROW] * of_b;
        }
    }
};
