// Copies operands whose rows do not start on 16 bytes into scratch memory where they do.
// The GEMM kernels load 16 bytes at a time, and TMA takes nothing else. The copy costs one pass over
// the operand, which is little beside the many passes of the product.
#include "common/realign.cuh"
#include "ptx/dependent_launch.cuh"

// Mirrored by gemmscope/library/arguments.py. Lengths and strides are in bytes.
struct Repacking {
    const char* source;
    char* target;
    i64 rows, row_length, source_stride, target_stride;
};

constexpr int ROWS_PER_THREAD = 4;

// The compiler would split a plain load into the words that realign may need.
__device__ inline Words load_whole(const char* source) {
    const uint4 words = __ldg(reinterpret_cast<const uint4*>(source));
    return {words.x, words.y, words.z, words.w};
}

// Aligned loads reach a little before and past the bytes that they are for, so the operand's two ends go without them.
__device__ inline void copy_bytes(const Repacking& job, i64 first_row, i64 last_row, i64 start, int wanted) {
#pragma unroll 1
    for (i64 row = first_row; row <= last_row; ++row) {
        const char* source = job.source + row * job.source_stride + start;
        Words vector = {};
#pragma unroll
        for (int i = 0; i < 16; ++i) vector[i / 4] |= (i < wanted ? __ldg(source + i) & 255u : 0) << i % 4 * 8;
        *reinterpret_cast<Words*>(job.target + row * job.target_stride + start) = vector;
    }
}

// The threads of a block lie along x within a row and along y across rows; blockIdx.y picks the operand.
extern "C" __global__ void __launch_bounds__(256) repack(const Repacking first, const Repacking second) {
    const Repacking job = blockIdx.y ? second : first;
    const u32 pieces = (job.row_length - 1) / (16 * blockDim.x) + 1;
    const i64 start = 16 * (i64(blockIdx.x % pieces) * blockDim.x + threadIdx.x);
    const i64 first_row = (i64(blockIdx.x / pieces) * blockDim.y + threadIdx.y) * ROWS_PER_THREAD;
    ptx::wait_for_previous_kernel();
    if (start >= job.row_length || first_row >= job.rows) return;
    const int wanted = min(job.row_length - start, i64(16));
    const i64 last_row = min(first_row + ROWS_PER_THREAD, job.rows) - 1;
    const i64 before = first_row * job.source_stride + start;
    const i64 after = (job.rows - 1 - last_row) * job.source_stride + job.row_length - start - wanted;
    if (before < 16 || after < 16) return copy_bytes(job, first_row, last_row, start, wanted);

    // All loads come before the first store, so that they are in flight together.
    Words vectors[ROWS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i) {
        const char* source = job.source + min(first_row + i, last_row) * job.source_stride + start;
        const int offset = reinterpret_cast<u64>(source) % 16;
        const char* aligned = source - offset;
        vectors[i] = realign(load_whole(aligned), load_whole(aligned + (offset + wanted > 16 ? 16 : 0)), offset);
    }
#pragma unroll
    for (int i = 0; i < ROWS_PER_THREAD; ++i)
        if (first_row + i <= last_row)
            *reinterpret_cast<Words*>(job.target + (first_row + i) * job.target_stride + start) = vectors[i];
}
