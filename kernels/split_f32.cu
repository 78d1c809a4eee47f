// The first launch of hybrid: each f32 value of A and B becomes a high and a low FP16 part.
//
// A line (a row of A or a column of B) is read twice: for its largest magnitude, and then, mostly from cache, to
// scale it by a power of two into the top of FP16's range. Whatever the layout, the parts come out K-major, with 32
// high parts and then their 32 low parts in each 128 bytes. So the product is an NT GEMM of twice the depth.
#include "common/lines.cuh"
#include "ptx/convert.cuh"
#include "ptx/dependent_launch.cuh"

constexpr int THREADS = 512, WARPS = THREADS / 32, RUN = 8, GROUP = 32;
// Within these limits on a line's largest magnitude, two scales multiply exactly and no sum overflows.
constexpr float SMALLEST = 0x1p-60f, LARGEST = 0x1p48f;

// Mirrored by gemmscope/library/arguments.py. Steps are in elements.
struct Splitting {
    const float* source;
    f16* parts;
    Line* lines;
    i64 line_step, k_step, batch_step;
    int count, k;           // lines in one matrix, and their length
    u32 block_lines;        // a power of two, up to WARPS
    u32 matrix_blocks, blocks;
};

struct Survey {
    u32 largest;  // as bits, in which a NaN is larger than any number
    int nonzeros;
    float logs, sum;

    __device__ void add(const Survey& other) {
        largest = max(largest, other.largest), nonzeros += other.nonzeros, logs += other.logs, sum += other.sum;
    }

    // A float's bits, read as a number, are 127 plus its log2, or up to 0.09 less.
    __device__ void add(const Pack<float, RUN>& run) {
        u32 eighths = 0;
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
            const u32 bits = __float_as_uint(run[i]) & 0x7FFFFFFF;
            largest = max(largest, bits), nonzeros += bits != 0, eighths += bits >> 20, sum += fabsf(run[i]);
        }
        logs += eighths * 0.125f;
    }

    __device__ Survey of_lane_xor(int mask) const {
        return {__shfl_xor_sync(~0u, largest, mask), __shfl_xor_sync(~0u, nonzeros, mask),
                __shfl_xor_sync(~0u, logs, mask), __shfl_xor_sync(~0u, sum, mask)};
    }

    __device__ Line line(int k) const {
        const float top = __uint_as_float(largest);
        if (largest == 0) return {SCALE_OF_ZEROS, k, 0, float(k)};
        if (!(top >= SMALLEST && top < LARGEST)) return {1, 0, 0, 0};
        return {__uint_as_float((largest >> 23) - 14 << 23), nonzeros, nonzeros * (127 + __log2f(top)) - logs, sum / top};
    }
};

// Values k to k + 7 of a line, with zeros past its end.
template <bool VECTORS> __device__ inline Pack<float, RUN> load_run(const Splitting& job, const float* line, int k) {
    Pack<float, RUN> run;
    if (VECTORS && k + RUN <= job.k) {
        const float4* source = reinterpret_cast<const float4*>(line + k);
        const float4 halves[2] = {source[0], source[1]};
        memcpy(&run, halves, sizeof run);
    } else {
        const float* source = line + k * job.k_step;
#pragma unroll
        for (int i = 0; i < RUN; ++i, source += job.k_step) run[i] = k + i < job.k ? *source : 0;
    }
    return run;
}

__device__ inline void store_parts(f16* target, const Pack<float, RUN>& run, float factor) {
    Pack<u32, RUN / 2> high, low;
#pragma unroll
    for (int i = 0; i < RUN / 2; ++i) {
        const float x = run[2 * i] * factor, y = run[2 * i + 1] * factor;
        high[i] = ptx::round_pair<f16>(x, y);
        low[i] = ptx::round_pair<f16>(x - ptx::widen_f16(high[i]), y - ptx::widen_f16(high[i] >> 16));
    }
    *reinterpret_cast<Pack<u32, RUN / 2>*>(target) = high;
    *reinterpret_cast<Pack<u32, RUN / 2>*>(target + GROUP) = low;
}

template <bool VECTORS> __device__ inline void split_lines(const Splitting& job, u32 block, Survey (&surveys)[WARPS][WARPS]) {
    // Neighbouring lanes take neighbouring addresses: along a line where it is K-major, and otherwise across lines.
    const bool along = job.k_step == 1;
    const int line_threads = THREADS / job.block_lines;
    const int own = along ? threadIdx.x / line_threads : threadIdx.x % job.block_lines;
    const int place = along ? threadIdx.x % line_threads : threadIdx.x / job.block_lines;
    const i64 matrix = block / job.matrix_blocks, in_matrix = i64(block % job.matrix_blocks) * job.block_lines + own;
    const float* source = job.source + matrix * job.batch_step + in_matrix * job.line_step;
    const int padded = ceil_div(job.k, GROUP) * GROUP, end = in_matrix < job.count ? padded : 0;

    Survey survey = {};
    int k = RUN * place;
#pragma unroll 2
    for (; k < end; k += RUN * line_threads) survey.add(load_run<VECTORS>(job, source, k));
    for (int mask = along ? 1 : job.block_lines; mask < 32; mask *= 2) survey.add(survey.of_lane_xor(mask));
    if (lane_index() < (along ? 1 : job.block_lines)) surveys[threadIdx.x / 32][own] = survey;
    __syncthreads();
    const int warps = along ? line_threads / 32 : WARPS, first_warp = along ? own * warps : 0;
    survey = {};
    for (int warp = first_warp; warp < first_warp + warps; ++warp) survey.add(surveys[warp][own]);

    const Line line = survey.line(job.k);
    const i64 index = matrix * job.count + in_matrix;
    if (place == 0 && end) job.lines[index] = line;
    const float factor = 1 / line.scale;
    // Backwards, since what was read last is the likeliest to be cached still.
#pragma unroll 2
    for (k -= RUN * line_threads; k >= 0; k -= RUN * line_threads)
        store_parts(job.parts + 2 * index * padded + (k + k / GROUP * GROUP), load_run<VECTORS>(job, source, k), factor);
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
split_f32(const __grid_constant__ Splitting a, const __grid_constant__ Splitting b) {
    __shared__ Survey surveys[WARPS][WARPS];
    // B first: where it is not K-major, as in the usual NN, its blocks are the long ones.
    const Splitting& job = blockIdx.x < b.blocks ? b : a;
    const u32 block = blockIdx.x < b.blocks ? blockIdx.x : blockIdx.x - b.blocks;
    ptx::wait_for_previous_kernel();
    if (job.k_step == 1 && (reinterpret_cast<u64>(job.source) / 4 | job.line_step | job.batch_step) % 4 == 0)
        split_lines<true>(job, block, surveys);
    else split_lines<false>(job, block, surveys);
}
