// How a warp of wgmma.cu gets its 16 rows of a tile into C without keeping the tensor cores waiting.
//
// It rounds the sums into spare registers, which frees them for the next tile at once. Then, one step
// after each slice of that next tile, the rows go through shared memory to C, eight at a time.
// The copy engine takes them where C's rows start on 16 bytes (C_ALIGNED). Otherwise the warp shifts each
// row into line itself, so that all but its two ends still leave in 16-byte stores.
#pragma once
#include "common/realign.cuh"
#include "common/store.cuh"
#include "ptx/tma.cuh"
#include "ptx/warpgroup.cuh"

// Eight rows of a tile, as the copy engine wants them: swizzled boxes of 64 columns.
struct alignas(1024) Strip {
    Words boxes[TILE_N / 64][8][8];

    __device__ Words& vector(u32 row, u32 index) { return boxes[index / 8][row][index % 8 ^ row]; }
};

class DeferredWriter {
    static constexpr int VECTORS = TILE_N / 8;
    static constexpr int ROWS_PER_STEP = C_ALIGNED ? 8 : 2, STEPS = 16 / ROWS_PER_STEP;

    const Problem& p;
    const ptx::TensorMap& map;
    Strip& strip;
    u32 upper[VECTORS], lower[VECTORS];  // rounded pairs of rows 0 to 7, and of rows 8 to 15
    int matrix, row, column;
    int steps_done = STEPS;

    __device__ void fill_strip(const u32 (&pairs)[VECTORS]) {
        if (C_ALIGNED) ptx::wait_until_stores_have_read();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < VECTORS; i += 4)
            ptx::store_matrices(&strip.vector(lane_index() % 8, i + lane_index() / 8), pairs + i);
        if (C_ALIGNED) ptx::fence_for_copy_engine();
        __syncwarp();
    }

    __device__ void send_strip(int first_row) {
        if (!ptx::elect_one()) return;
#pragma unroll
        for (int box = 0; box < TILE_N / 64; ++box)
            ptx::store_box(strip.boxes[box], map, matrix, row + first_row, column + 64 * box);
        ptx::commit_stores();
    }

    __device__ void write_unaligned_row(int down) {
        const int lane = lane_index(), length = row + down < p.m ? min(p.n - column, TILE_N) : 0;
        u16* target = reinterpret_cast<u16*>(p.c.at(matrix, row + down, column));
        const int head = -reinterpret_cast<u64>(target) % 16 / 2, vectors = max(length - head, 0) / 8;
        const Words shifted = realign(strip.vector(down % 8, lane % VECTORS),
                                      strip.vector(down % 8, (lane + 1) % VECTORS), 2 * head);
        if (lane < vectors) reinterpret_cast<Words*>(target + head)[lane] = shifted;
        // The elements before the first whole vector and after the last.
        const int loose = lane < head ? lane : lane + 8 * vectors;
        if (loose < length) target[loose] = reinterpret_cast<u16*>(&strip.vector(down % 8, loose / 8))[loose % 8];
    }

public:
    __device__ DeferredWriter(const Problem& p, const ptx::TensorMap& map, Strip& strip)
        : p(p), map(map), strip(strip) {}

    __device__ bool busy() const { return steps_done < STEPS; }

    __device__ void step() {
        if (steps_done == 0) fill_strip(upper);
        if (steps_done == STEPS / 2) fill_strip(lower);
        if constexpr (C_ALIGNED) {
            send_strip(steps_done * ROWS_PER_STEP);
        } else {
#pragma unroll
            for (int i = 0; i < ROWS_PER_STEP; ++i) write_unaligned_row(steps_done * ROWS_PER_STEP + i);
        }
        ++steps_done;
    }

    __device__ void flush() {
        while (busy()) step();
    }

    // Takes over the sums of the tile's rows `down` to `down` + 15.
    __device__ void accept(const Tile& tile, int down, const float (&sums)[TILE_N / 2]) {
        flush();
#pragma unroll
        for (int i = 0; i < VECTORS; ++i) {
            upper[i] = ptx::round_pair<Element>(sums[4 * i], sums[4 * i + 1]);
            lower[i] = ptx::round_pair<Element>(sums[4 * i + 2], sums[4 * i + 3]);
        }
        matrix = tile.output, row = tile.row + down, column = tile.column;
        steps_done = 0;
    }

    // Shared memory must outlive the engine's reads.
    __device__ void finish() {
        flush();
        if (C_ALIGNED) ptx::wait_until_stores_have_read();
    }
};

// With split-K a block has one long tile, and its unrounded sums go straight from the registers.
struct DirectWriter {
    const Problem& p;

    __device__ DirectWriter(const Problem& p, const ptx::TensorMap&, Strip&) : p(p) {}
    __device__ bool busy() const { return false; }
    __device__ void step() {}
    __device__ void finish() {}

    __device__ void accept(const Tile& tile, int down, const float (&sums)[TILE_N / 2]) {
        const TileWriter<2> writer(p, tile);
#pragma unroll
        for (int i = 0; i < TILE_N / 4; ++i)
            writer.store(down + lane_index() / 4 + i % 2 * 8, i / 2 * 8 + lane_index() % 4 * 2, sums + 2 * i);
    }
};

using Writer = Choose<SPLIT_K, DirectWriter, DeferredWriter>::type;
