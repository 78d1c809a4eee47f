// What split_f32.cu finds out about each line (a row of A or a column of B), and which elements of C that leaves in doubt.
//
// A line is scaled so that its largest magnitude lies between 2^14 and 2^16. Two FP16 parts then hold every value
// above 2^-13 to 23 bits. A smaller one underflows, and a term with it is off by up to 2^-35 of its other factor.
// An element of C may lose 2^-20 of |A| |B| that way. That sum is unknown, but it is no smaller than the element.
#pragma once
#include "common/types.cuh"

// The low part is stored this much larger, or it would underflow long before the high part does.
constexpr float LOW_SCALE = 0x1p11f;
// So many high parts of a line are stored together, and then their low parts.
constexpr int PART_GROUP = 32;

// Mirrored by LINE_BYTES in gemmscope/library/schedule.py.
struct alignas(16) Line {
    float root;  // its square undoes the scaling. The product of two such scales might not fit a float.
    float mass;  // the sum of the scaled magnitudes
    float risk;  // 2^-35 / 2^-20 if a value underflows, else 0. NaN if the line is not for the tensor cores at all.
    u32 spare;   // of FP32's 24 bits, how many of the last are zero in every value
};

// A scaled element of C that is at least this large is accurate. No element is at least NaN.
__device__ inline float least_trusted(const Line& row, const Line& column) {
    return row.risk * column.mass + column.risk * row.mass;
}

// Mirrored by LINE_BYTES too. Magnitudes are kept as bits, in which a NaN is larger than any number.
struct alignas(16) Survey {
    u32 largest = 0;
    u32 below_smallest = ~0u;  // one less than the smallest but zero, which wraps round
    float sum = 0;
    u32 set_bits = 0;

    __device__ void add(float value) {
        const u32 bits = __float_as_uint(value) & 0x7FFFFFFF;
        add(Survey{bits, bits - 1, fabsf(value), bits});
    }

    __device__ void add(const Survey& other) {
        largest = max(largest, other.largest), below_smallest = min(below_smallest, other.below_smallest);
        sum += other.sum, set_bits |= other.set_bits;
    }

    // Joins the surveys of the lanes whose numbers differ only in the bits from `first` up.
    __device__ void join_lanes(int first = 1) {
#pragma unroll
        for (int mask = first; mask < 32; mask *= 2)
            add(Survey{__shfl_xor_sync(~0u, largest, mask), __shfl_xor_sync(~0u, below_smallest, mask),
                       __shfl_xor_sync(~0u, sum, mask), __shfl_xor_sync(~0u, set_bits, mask)});
    }

    __device__ Line line() const {
        const float top = __uint_as_float(largest), smallest = __uint_as_float(below_smallest + 1);
        const float never = __uint_as_float(0x7FFFFFFF);
        if (largest == 0) return {1, 0, 0};
        // Below this no sum overflows, so Inf and NaN arise only in the fallback, as they do in SGEMM.
        if (!(top < 0x1p48f)) return {1, 0, never};
        // A value that FP16 would round up to the next power of two counts as that power.
        const int half_exponent = (int(largest + 0x1000 >> 23) - 127 - 14) >> 1;
        const float root = __int_as_float(127 + half_exponent << 23), factor = __int_as_float(127 - half_exponent << 23);
        // A lone power of two selects values of the other operand. That is exact in FP32, and the parts lack a bit.
        const bool selects = smallest == top && sum == top && largest << 9 == 0;
        const float risk = selects ? never : smallest * factor * factor < 0x1p-13f ? 0x1p-15f : 0;
        return {root, sum * factor * factor, risk, u32(__ffs(set_bits | 1 << 23) - 1)};
    }
};
