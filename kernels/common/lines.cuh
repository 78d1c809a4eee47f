// What split_f32.cu finds out about each line (a row of A or a column of B), and whether two FP16 parts hold
// a tile's lines as well as FP32 arithmetic needs.
//
// Below, magnitudes are relative to the largest of their line, and S is an element of |A| |B|.
#pragma once
#include "common/types.cuh"

// Mirrored by LINE_BYTES in gemmscope/library/schedule.py.
struct alignas(16) Line {
    float scale;     // the power of two that turns the parts back into the line's values
    int nonzeros;    // 0 if the line has an Inf, a NaN or a scale out of range. A line of zeros counts as full.
    float depth;     // the sum of -log2 of the nonzero magnitudes
    float mass;      // the sum of the magnitudes
};

constexpr float SCALE_OF_ZEROS = 0x1p-100f;

// The worst of each figure over `count` lines. By a whole warp.
__device__ inline Line worst_of(const Line* lines, int count) {
    const auto worse = [](Line x, int nonzeros, float depth, float mass) {
        return Line{0, min(x.nonzeros, nonzeros), fmaxf(x.depth, depth), fminf(x.mass, mass)};
    };
    Line worst = {0, 0x7FFFFFFF, 0, 0x1p31f};
#pragma unroll 4
    for (int i = lane_index(); i < count; i += 32) {
        const Line line = lines[i];
        worst = worse(worst, line.nonzeros, line.depth, line.mass);
    }
#pragma unroll
    for (int mask = 16; mask; mask /= 2)
        worst = worse(worst, __shfl_xor_sync(~0u, worst.nonzeros, mask), __shfl_xor_sync(~0u, worst.depth, mask),
                      __shfl_xor_sync(~0u, worst.mass, mask));
    return worst;
}

__device__ inline bool parts_suffice(const Line& row, const Line& column, int k) {
    // One product of parts is good to 21 bits, not 24. That only averages out over many terms of like size.
    const int terms = row.nonzeros - (k - column.nonzeros);  // nonzero ones, at the least
    const bool many_terms = terms >= 32 && row.mass * column.mass >= 2.0f * k;
    // FP16 underflows: a magnitude may be off by 2^-39, and so an element by 2^-38 K. That must stay under 2^-24 S.
    // The terms' mean is at least their geometric mean, which bounds S however the two lines' values pair up.
    const float least_s = terms * exp2f(-(row.depth + column.depth) / terms);
    return many_terms && least_s >= 0x1p-14f * max(k, 1024);
}

// Where neighbouring terms cancel, SGEMM's accumulator stays as small as one term, and its rounding errors fall below
// those of the parts. That shows in C: hardly an element is larger than a few terms. By a whole warp, an element to a lane.
__device__ inline bool most_cancel(float element, const Line& row, const Line& column, int k) {
    const auto mean = [&](const Line& line) { return line.mass / k * line.scale * 0x1p15f; };  // or up to twice it
    const bool tells = row.scale != SCALE_OF_ZEROS && column.scale != SCALE_OF_ZEROS;
    const bool small = fabsf(element) < 4 * mean(row) * mean(column);
    const int telling = __popc(__ballot_sync(~0u, tells)), cancelled = __popc(__ballot_sync(~0u, tells && small));
    return telling >= 12 && 5 * cancelled >= 4 * telling;
}
