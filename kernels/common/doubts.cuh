// What hybrid's launches tell each other, so that the last can compute again what the tensor cores may have got wrong.
// The host takes no part, and the outcome depends on the values alone, so every run gives the same bits.
#pragma once
#include "common/lines.cuh"

// The doubtful elements in one tile of the fallback. Up to MOST are settled one by one. More cost the whole tile.
struct Doubts {
    static constexpr u32 MOST = 30;
    u32 count;
    u16 places[MOST];  // row << 8 | column
};

// At the head of the Doubts. split_f32.cu tries a few elements: where most fail, the tensor cores do not even start.
struct alignas(sizeof(Doubts)) Outlook {
    static constexpr int SAMPLES = 16;
    bool failed[SAMPLES];
    u32 any_doubts;
    u32 finished_tiles;  // see pacing.cuh

    __device__ bool hopeless() const {
        const uint4 votes = *reinterpret_cast<const uint4*>(failed);
        return 2 * __popc(votes.x | votes.y << 1 | votes.z << 2 | votes.w << 3) >= SAMPLES;
    }

    __device__ Doubts* tiles() { return reinterpret_cast<Doubts*>(this + 1); }
};

// Mirrored by gemmscope/library/arguments.py.
struct Hybrid {
    const Line *rows, *columns;
    const f16 *row_parts, *column_parts;
    Outlook* outlook;
    // C = alpha A B + beta addend. A bias is an addend whose stride is 0. It may be null, and may not overlap C.
    const float* addend;
    i64 addend_stride, addend_batch_stride;
    float alpha, beta;
    u32 row_shift, column_shift, tiles_down, tiles_across, batch;  // the fallback's tiles

    __device__ Doubts& doubts_at(int matrix, int row, int column) const {
        return outlook->tiles()[(matrix * tiles_down + (row >> row_shift)) * tiles_across + (column >> column_shift)];
    }

    __device__ const float* addend_row(int matrix, int row) const {
        return addend + matrix * addend_batch_stride + row * addend_stride;
    }

    __device__ float finished(float product, int matrix, int row, int column) const {
        return addend ? alpha * product + beta * __ldg(addend_row(matrix, row) + column) : alpha * product;
    }
};
