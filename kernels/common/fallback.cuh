// What simt.cu does besides its tiles as hybrid's last launch: it settles single doubtful elements.
// A tile takes one SM as long as the whole product may take the tensor cores, so a few elements must not cost one.
#pragma once
#include "common/problem.cuh"
#include "ptx/convert.cuh"

// Every thread gets it.
__device__ inline double sum_over_block(double own, double* shared) {
#pragma unroll
    for (int mask = 16; mask; mask /= 2) own += __shfl_xor_sync(~0u, own, mask);
    if (lane_index() == 0) shared[threadIdx.x / 32] = own;
    __syncthreads();
    double sum = 0;
    for (int warp = 0; warp < THREADS / 32; ++warp) sum += shared[warp];
    __syncthreads();
    return sum;
}

// This thread's share of an element of the scaled |A| |B|, from the high parts. Those are K-major in any layout,
// so this reads as little as a sixteenth of what share_of_product does.
__device__ inline float share_of_magnitudes(const Problem& p, i64 row, i64 column) {
    using Vector = Pack<u32, 4>;
    const int groups = ceil_div(p.k, PART_GROUP);
    constexpr int HIGH = PART_GROUP * sizeof(f16) / sizeof(Vector), IN_FLIGHT = 8;
    const Vector* a = reinterpret_cast<const Vector*>(p.hybrid.row_parts) + row * groups * (2 * HIGH);
    const Vector* b = reinterpret_cast<const Vector*>(p.hybrid.column_parts) + column * groups * (2 * HIGH);
    float sum = 0;
#pragma unroll 1
    for (int start = threadIdx.x; start < groups * HIGH; start += IN_FLIGHT * THREADS) {
        Vector x[IN_FLIGHT] = {}, y[IN_FLIGHT] = {};
#pragma unroll
        for (int i = 0, at = start; i < IN_FLIGHT; ++i, at += THREADS)
            if (at < groups * HIGH) x[i] = a[at + at / HIGH * HIGH], y[i] = b[at + at / HIGH * HIGH];
#pragma unroll
        for (int i = 0; i < 8 * IN_FLIGHT; ++i)
            sum += fabsf(ptx::widen_f16(x[i / 8][i / 2 % 4] >> i % 2 * 16) * ptx::widen_f16(y[i / 8][i / 2 % 4] >> i % 2 * 16));
    }
    return sum;
}

// The same of A B itself, in FP64.
__device__ inline double share_of_product(const Problem& p, int matrix, int row, int column) {
    const float* a = A_K_MAJOR ? p.a.at(matrix, row, 0) : p.a.at(matrix, 0, row);
    const float* b = B_K_MAJOR ? p.b.at(matrix, column, 0) : p.b.at(matrix, 0, column);
    const i64 a_step = A_K_MAJOR ? 1 : p.a.stride, b_step = B_K_MAJOR ? 1 : p.b.stride;
    constexpr int IN_FLIGHT = 16;
    double sum = 0;
#pragma unroll 1
    for (int start = threadIdx.x; start < p.k; start += IN_FLIGHT * THREADS) {
        float x[IN_FLIGHT], y[IN_FLIGHT];
#pragma unroll
        for (int i = 0, k = start; i < IN_FLIGHT; ++i, k += THREADS)
            x[i] = k < p.k ? a[k * a_step] : 0, y[i] = k < p.k ? b[k * b_step] : 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; ++i) sum += double(x[i]) * y[i];
    }
    return sum;
}

// By the whole block. Most doubtful elements are small only because their terms cancel, and are right as they stand.
__device__ inline void settle(const Problem& p, int matrix, int row, int column, double* shared) {
    const Hybrid& h = p.hybrid;
    const i64 row_index = i64(matrix) * p.m + row, column_index = i64(matrix) * p.n + column;
    const float limit = least_trusted(h.rows[row_index], h.columns[column_index]);
    if (sum_over_block(share_of_magnitudes(p, row_index, column_index), shared) >= limit) return;
    const float product = sum_over_block(share_of_product(p, matrix, row, column), shared);
    if (threadIdx.x == 0) *p.c.at(matrix, row, column) = h.finished(product, matrix, row, column);
}

// The blocks share the tiles' lists. Where there are blocks to spare, several take turns at one list.
__device__ inline void settle_elements(const Problem& p, char* shared) {
    const Hybrid& h = p.hybrid;
    const u32 tiles = h.batch * h.tiles_down * h.tiles_across, sharers = max(gridDim.x / tiles, 1u);
#pragma unroll 1
    for (u32 turn = blockIdx.x; turn < tiles * sharers; turn += gridDim.x) {
        const u32 index = turn / sharers, band = index / h.tiles_across;
        const Doubts& doubts = h.outlook->tiles()[index];
        const u32 count = doubts.count > Doubts::MOST ? 0 : doubts.count;
#pragma unroll 1
        for (u32 i = turn % sharers; i < count; i += sharers)
            settle(p, band / h.tiles_down, band % h.tiles_down * TILE_M + (doubts.places[i] >> 8),
                   index % h.tiles_across * TILE_N + (doubts.places[i] & 255), reinterpret_cast<double*>(shared));
    }
}
