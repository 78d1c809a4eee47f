// The epilogue of the hybrid kernels: elements too small to trust are listed for the fallback, the scaling of
// split_f32.cu is undone, the addend is added, and the accumulators go straight to C.
#pragma once
#include "common/store.cuh"

// A warp's 16 rows of a tile, as blocks of 16x8 in the layout of mma.sync. A lane has two neighbours in each of two
// rows of a block.
template <int COLUMNS> class HybridEpilogue {
    static constexpr int COUNT = COLUMNS / 2, FETCHES = ceil_div(COLUMNS, 32);

    const Problem& p;
    const Tile& tile;
    const int row, column;  // of this lane's first element, in the tile
    Line rows[2], fetched[FETCHES];

    __device__ int row_of(int i) const { return tile.row + row + i / 2 % 2 * 8; }
    __device__ int column_of(int i) const { return tile.column + column + i / 4 * 8 + i % 2; }

    // Each lane has fetched a few columns' lines, and hands them round.
    __device__ float of_column(int i, float Line::*field) const {
        return __shfl_sync(~0u, fetched[i / 16].*field, i / 4 % 4 * 8 + column % 8 + i % 2);
    }

    __device__ void list_doubts(const float* accumulators) const {
        float risks = rows[0].risk + rows[1].risk;
#pragma unroll
        for (int j = 0; j < FETCHES; ++j) risks += fetched[j].risk;
        if (__all_sync(~0u, risks == 0)) return;

        u32 masks[ceil_div(COUNT, 32)] = {};
        float all_limits = 0;
#pragma unroll
        for (int pair = 0; pair < COUNT / 2; ++pair) {
            const int first = pair / 2 * 4 + pair % 2;
            const Line line = {0, of_column(first, &Line::mass), of_column(first, &Line::risk)};
#pragma unroll
            for (int i = first; i < first + 4; i += 2) {
                const float limit = least_trusted(rows[i / 2 % 2], line);
                if (!(fabsf(accumulators[i]) >= limit)) masks[i / 32] |= 1u << i % 32;
                all_limits += limit;
            }
        }
        // Inf and NaN must come out of FP32 arithmetic, so such a line takes its whole tile.
        const u32 weight = all_limits == all_limits ? 1 : Doubts::MOST + 1;
        const Hybrid& h = p.hybrid;
        const Doubts* full = nullptr;
#pragma unroll
        for (int word = 0; word < ceil_div(COUNT, 32); ++word) {
#pragma unroll 1
            for (u32 mask = masks[word]; mask; mask &= mask - 1) {
                const int i = 32 * word + __ffs(mask) - 1, down = row_of(i), across = column_of(i);
                Doubts& doubts = h.doubts_at(tile.input, down, across);
                if (down >= p.m || across >= p.n || &doubts == full) continue;
                const u32 slot = atomicAdd(&doubts.count, weight);
                if (slot == 0) h.outlook->any_doubts = 1;
                if (slot + weight > Doubts::MOST) full = &doubts;
                else doubts.places[slot] = (down & (1 << h.row_shift) - 1) << 8 | across & (1 << h.column_shift) - 1;
            }
        }
    }

    // Whether a row and a column of this warp have so few bits that their terms fit FP32, as whole numbers' do.
    __device__ bool may_be_exact() const {
        u32 of_columns = 0;
#pragma unroll
        for (int j = 0; j < FETCHES; ++j) of_columns = max(of_columns, fetched[j].spare);
        return __any_sync(~0u, max(rows[0].spare, rows[1].spare) + __reduce_max_sync(~0u, of_columns) >= 24);
    }

public:
    __device__ HybridEpilogue(const Problem& p, const Tile& tile, int warp_row, int warp_column)
        : p(p), tile(tile), row(warp_row + lane_index() / 4), column(warp_column + lane_index() % 4 * 2) {
        const auto fetch = [&](const Line* lines, int count, int line) {
            return lines[i64(tile.input) * count + min(u32(line), count - 1)];
        };
#pragma unroll
        for (int half = 0; half < 2; ++half) rows[half] = fetch(p.hybrid.rows, p.m, row_of(2 * half));
#pragma unroll
        for (int j = 0; j < FETCHES; ++j)
            fetched[j] = fetch(p.hybrid.columns, p.n, tile.column + warp_column + 32 * j + lane_index());
    }

    // `shortfall` is the share of an element that truncation takes on average. It is given back, unless that could
    // spoil an exact result.
    __device__ void store(const float* accumulators, float shortfall = 0) const {
        const Hybrid& h = p.hybrid;
        if (shortfall != 0 && may_be_exact()) shortfall = 0;
        list_doubts(accumulators);
        float values[COUNT];
#pragma unroll
        for (int pair = 0; pair < COUNT / 2; ++pair) {
            const int first = pair / 2 * 4 + pair % 2;
            const float column_root = of_column(first, &Line::root);
#pragma unroll
            for (int i = first; i < first + 4; i += 2) {
                const float root = rows[i / 2 % 2].root * column_root;
                values[i] = fmaf(accumulators[i], shortfall, accumulators[i]) * root * root * h.alpha;
            }
        }
        // Most warps lie wholly inside C. Theirs are loads and stores at constant offsets, with nothing to test.
        const TileStore<2> output(p, tile);
        const bool inside = __all_sync(~0u, row_of(2) < p.m && column_of(COUNT - 1) < p.n);
        if (h.addend && inside) {
            const float* starts[2] = {h.addend_row(tile.input, row_of(0)) + column_of(0),
                                      h.addend_row(tile.input, row_of(2)) + column_of(0)};
#pragma unroll
            for (int i = 0; i < COUNT; ++i) values[i] += h.beta * __ldg(starts[i / 2 % 2] + i / 4 * 8 + i % 2);
        } else if (h.addend) {
#pragma unroll
            for (int i = 0; i < COUNT; ++i)
                values[i] += h.beta * __ldg(h.addend_row(tile.input, min(row_of(i), p.m - 1)) + min(column_of(i), p.n - 1));
        }
        if (inside && output.aligned) {
            float* starts[2] = {output.corner + row * output.stride + column, output.corner + (row + 8) * output.stride + column};
#pragma unroll
            for (int i = 0; i < COUNT; i += 2) store_whole(starts[i / 2 % 2] + i / 4 * 8, round_run<2>(values + i));
        } else {
#pragma unroll
            for (int i = 0; i < COUNT; i += 2) output.store(row + i / 2 % 2 * 8, column + i / 4 * 8, values + i);
        }
    }
};
