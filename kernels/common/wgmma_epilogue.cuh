// How a warp of wgmma.cu gets its 16 rows of a tile into C without keeping the tensor cores waiting.
//
// It rounds the accumulators into spare registers, which frees them for the next tile at once. Then, one step
// after each K tile of that next tile, the rows go through shared memory to C, eight at a time.
// TMA takes them where C's rows start on 16 bytes (C_ALIGNED). Otherwise the warp shifts each
// row into line itself, so that all but its two ends still leave in 16-byte stores. It also stores the eight rows
// in which a group ends, since TMA would write on into the next group.
//
// A tile's height comes in steps of 64, and its width in steps of 16. To have the fine steps along M, the host swaps
// A and B (TRANSPOSED). The warp's 16 rows are then 16 columns of C, and stmatrix turns them back.
#pragma once
#include "common/realign.cuh"
#include "common/store.cuh"
#include "ptx/tma.cuh"
#include "ptx/warpgroup.cuh"

static_assert(C_ALIGNED || !TRANSPOSED);

// Half of a warp's results, as TMA wants them. Eight rows go in swizzled boxes of 64 columns where those fit, or else
// in one plain box. Transposed, the half is TILE_N / 2 rows of 16 columns, since a row should fill a 32-byte sector.
struct Staging {
    static constexpr bool SWIZZLED = TILE_N % 64 == 0 && !TRANSPOSED;
    static constexpr int BOX_COLUMNS = SWIZZLED ? 64 : TILE_N, BOXES = TILE_N / BOX_COLUMNS;

    Words boxes[BOXES][8][BOX_COLUMNS / 8];

    // A row of one of the 8x8 matrices that make up the half.
    __device__ Words& vector(u32 row, u32 index) {
        if (TRANSPOSED) return (&boxes[0][0][0])[(index / 2 * 8 + row) * 2 + index % 2];
        return SWIZZLED ? boxes[index / 8][row][index % 8 ^ row] : boxes[0][row][index];
    }
};

class DeferredEpilogue {
    static constexpr int VECTORS = TILE_N / 8;
    static constexpr int ROWS_PER_STEP = C_ALIGNED ? 8 : 2, STEPS = 16 / ROWS_PER_STEP;
    // Three consumers have 160 registers a thread, too few to keep all the rows of a wide tile waiting in them.
    static constexpr bool STAGE_AT_ONCE = TILE_M == 192 && TILE_N > 128;

    const Problem& p;
    const ptx::TensorMap& map;
    Staging& staging;
    u32 upper[VECTORS], lower[VECTORS];  // the two halves, in rounded pairs
    int matrix, row, column, group_end;
    int steps_done = STEPS;

    __device__ int row_end() const { return GROUPED ? group_end : p.m; }

    __device__ void stage_rows(const u32 (&pairs)[VECTORS]) {
        if (C_ALIGNED) ptx::wait_until_stores_have_read();
        __syncwarp();
#pragma unroll
        for (int i = 0; i + 4 <= VECTORS; i += 4)
            ptx::store_matrices<4, TRANSPOSED>(&staging.vector(lane_index() % 8, i + lane_index() / 8), pairs + i);
        if constexpr (constexpr int i = VECTORS - 2; i % 4 == 0)
            ptx::store_matrices<2, TRANSPOSED>(&staging.vector(lane_index() % 8, i + lane_index() / 8 % 2), pairs + i);
        if (C_ALIGNED) ptx::fence_for_tma();
        __syncwarp();
    }

    __device__ void send_half(int half) {
        if (!ptx::elect_one()) return;
#pragma unroll
        for (int box = 0; box < Staging::BOXES; ++box) {
            if (TRANSPOSED) ptx::store_box(staging.boxes[box], map, matrix, column + TILE_N / 2 * half, row);
            else ptx::store_box(staging.boxes[box], map, matrix, row + 8 * half, column + Staging::BOX_COLUMNS * box);
        }
        ptx::commit_stores();
    }

    __device__ void write_unaligned_row(int down) {
        const int lane = lane_index(), length = row + down < row_end() ? min(p.n - column, TILE_N) : 0;
        u16* target = reinterpret_cast<u16*>(p.c.at(matrix, row + down, column));
        const int head = -reinterpret_cast<u64>(target) % 16 / 2, vectors = max(length - head, 0) / 8;
        const Words shifted = realign(staging.vector(down % 8, lane % VECTORS),
                                      staging.vector(down % 8, (lane + 1) % VECTORS), 2 * head);
        if (lane < vectors) reinterpret_cast<Words*>(target + head)[lane] = shifted;
        // The elements before the first whole vector and after the last.
        const int loose = lane < head ? lane : lane + 8 * vectors;
        if (loose < length) target[loose] = reinterpret_cast<u16*>(&staging.vector(down % 8, loose / 8))[loose % 8];
    }

public:
    __device__ DeferredEpilogue(const Problem& p, const ptx::TensorMap& map, Staging& staging)
        : p(p), map(map), staging(staging) {}

    __device__ bool busy() const { return steps_done < STEPS; }

    __device__ void step() {
        if (!STAGE_AT_ONCE && steps_done == 0) stage_rows(upper);
        if (steps_done == STEPS / 2) stage_rows(lower);
        if (GROUPED && C_ALIGNED && row + 8 * steps_done + 8 > group_end) {
#pragma unroll 1
            for (int down = 8 * steps_done; row + down < group_end; ++down) write_unaligned_row(down);
        } else if constexpr (C_ALIGNED) {
            send_half(steps_done);
        } else {
#pragma unroll
            for (int i = 0; i < ROWS_PER_STEP; ++i) write_unaligned_row(steps_done * ROWS_PER_STEP + i);
        }
        ++steps_done;
    }

    __device__ void flush() {
        while (busy()) step();
    }

    // After a flush, takes over the tile's rows `down` to `down` + 15, and stores them if they are `complete`.
    // Otherwise they go to rows past the end of C: a warpgroup's warps must all take the same steps, or wgmma hangs.
    __device__ void accept(const Tile& tile, int down, const float (&accumulators)[TILE_N / 2], bool complete) {
#pragma unroll
        for (int i = 0; i < VECTORS; ++i) {
            const int first = TRANSPOSED ? 2 * i : 4 * i, second = first + (TRANSPOSED ? 2 * VECTORS : 2);
            upper[i] = ptx::round_pair<OUTPUT>(accumulators[first], accumulators[first + 1]);
            lower[i] = ptx::round_pair<OUTPUT>(accumulators[second], accumulators[second + 1]);
        }
        matrix = tile.output, row = complete ? tile.row + down : p.m, column = tile.column, group_end = tile.row_end;
        if (STAGE_AT_ONCE) stage_rows(upper);
        steps_done = 0;
    }

    // Shared memory must outlive TMA's reads.
    __device__ void finish() {
        flush();
        if (C_ALIGNED) ptx::wait_until_stores_have_read();
    }
};

// Unrounded accumulators go straight from the registers: for an f32 C, and with split-K, where a block has one long tile.
struct DirectEpilogue {
    const Problem& p;

    __device__ DirectEpilogue(const Problem& p, const ptx::TensorMap&, Staging&) : p(p) {}
    __device__ bool busy() const { return false; }
    __device__ void step() {}
    __device__ void flush() {}
    __device__ void finish() {}

    __device__ void accept(const Tile& tile, int down, const float (&accumulators)[TILE_N / 2], bool complete) {
        if (STREAM_K && !complete) return;
        const TileStore<2> output(p, tile);
#pragma unroll
        for (int i = 0; i < TILE_N / 4; ++i)
            output.store(down + lane_index() / 4 + i % 2 * 8, i / 2 * 8 + lane_index() % 4 * 2, accumulators + 2 * i);
    }
};

using Epilogue = Choose<is_same<Output, f32>, DirectEpilogue, DeferredEpilogue>::type;
