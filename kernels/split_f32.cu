// The first launch of hybrid: each f32 value of A and B becomes a high and a low FP16 part.
//
// A line (a row of A or a column of B) is read twice: for its largest magnitude, and then, mostly from cache, to
// scale it by a power of two into the top of FP16's range. Whatever the layout, the parts come out K-major, with 32
// high parts and then their 32 low parts in each 128 bytes. So the product is an NT GEMM of twice the depth.
//
// Where K runs across the stored rows, a block takes a strip of 32 lines. A weight gradient has few strips and a long K,
// so there K is cut into chunks, and survey_f32 goes over them in a launch of its own first.
#include "common/doubts.cuh"
#include "ptx/convert.cuh"
#include "ptx/dependent_launch.cuh"

constexpr int THREADS = 512, WARPS = THREADS / 32, RUN = 8, STRIP = 32;

using Run = Pack<float, RUN>;
using Surveys = Survey[WARPS][STRIP];

// Mirrored by gemmscope/library/arguments.py. Steps are in elements.
struct Splitting {
    const float* source;
    f16* parts;
    Line* lines;
    Survey* surveys;  // [block][STRIP], if there are several chunks
    i64 line_step, k_step, batch_step;
    int count, k;     // lines in one matrix, and their length
    u32 block_lines;  // a power of two up to WARPS, or STRIP
    u32 strips, chunks, chunk_length, blocks;

    __device__ int padded() const { return ceil_div(k, PART_GROUP) * PART_GROUP; }
    __device__ bool aligned() const {
        return (reinterpret_cast<u64>(source) / 4 | (k_step == 1 ? line_step : k_step | count) | batch_step) % 4 == 0;
    }
};

struct Forecasting {
    Outlook* outlook;
    u32* arrivals;  // stream-K's counters
    u32 tiles, batch, counters;
};

// Values k to k + 7 of line number `index`.
__device__ inline void store_parts(const Splitting& job, i64 index, int k, const Run& run, float factor) {
    Pack<u32, RUN / 2> high, low;
#pragma unroll
    for (int i = 0; i < RUN / 2; ++i) {
        const float x = run[2 * i] * factor * factor, y = run[2 * i + 1] * factor * factor;
        high[i] = ptx::round_pair<f16>(x, y);
        low[i] = ptx::round_pair<f16>((x - ptx::widen_f16(high[i])) * LOW_SCALE, (y - ptx::widen_f16(high[i] >> 16)) * LOW_SCALE);
    }
    f16* target = job.parts + 2 * index * job.padded() + (k + k / PART_GROUP * PART_GROUP);
    *reinterpret_cast<Pack<u32, RUN / 2>*>(target) = high;
    *reinterpret_cast<Pack<u32, RUN / 2>*>(target + PART_GROUP) = low;
}

// Of a power of two.
__device__ inline float inverse(float root) { return __uint_as_float((254u << 23) - __float_as_uint(root)); }

// K-major lines, each by a warp or several.
template <bool VECTORS> __device__ inline void split_along(const Splitting& job, u32 block, Surveys& surveys) {
    const int line_threads = THREADS / job.block_lines, own = threadIdx.x / line_threads, place = threadIdx.x % line_threads;
    const i64 matrix = block / job.strips, in_matrix = i64(block % job.strips) * job.block_lines + own;
    const float* source = job.source + matrix * job.batch_step + in_matrix * job.line_step;
    const int end = in_matrix < job.count ? job.padded() : 0, step = RUN * line_threads;
    const auto load = [&](int k) {
        Run run;
        if (VECTORS && k + RUN <= job.k) {
            const float4 halves[2] = {*reinterpret_cast<const float4*>(source + k), *reinterpret_cast<const float4*>(source + k + 4)};
            memcpy(&run, halves, sizeof run);
        } else {
#pragma unroll
            for (int i = 0; i < RUN; ++i) run[i] = k + i < job.k ? source[k + i] : 0;
        }
        return run;
    };

    // The first runs stay in registers, and for most lines those are all.
    constexpr int HELD = 4;
    Run held[HELD];
    Survey survey;
    const auto take = [&](const Run& run) {
#pragma unroll
        for (int i = 0; i < RUN; ++i) survey.add(run[i]);
    };
    int k = RUN * place + HELD * step;
#pragma unroll 2
    for (; k < end; k += step) take(load(k));
#pragma unroll
    for (int i = 0; i < HELD; ++i) held[i] = RUN * place + i * step < end ? load(RUN * place + i * step) : Run{};
#pragma unroll
    for (int i = 0; i < HELD; ++i) take(held[i]);
    survey.join_lanes();
    if (lane_index() == 0) surveys[0][threadIdx.x / 32] = survey;
    __syncthreads();
    survey = {};
    for (int warps = line_threads / 32, warp = 0; warp < warps; ++warp) survey.add(surveys[0][own * warps + warp]);

    const Line line = survey.line();
    const i64 index = matrix * job.count + in_matrix;
    if (place == 0 && end) job.lines[index] = line;
    const float factor = inverse(line.root);
#pragma unroll
    for (int i = 0; i < HELD; ++i)
        if (RUN * place + i * step < end) store_parts(job, index, RUN * place + i * step, held[i], factor);
    // Backwards, since what was read last is the likeliest to be cached still.
#pragma unroll 2
    for (k -= step; k >= HELD * step; k -= step) store_parts(job, index, k, load(k), factor);
}

// A chunk of a strip. A warp takes 32 of K at a time, and a lane a run of each of four lines: loads and stores both
// fill their sectors, with no transposition in shared memory.
template <bool VECTORS> class Strip {
    static constexpr int LINES = 4, LANES_ACROSS = STRIP / LINES, STEP = WARPS * PART_GROUP;

    const Splitting& job;
    const u32 block, chunk, matrix;
    const int first_line, first_k, end;

    __device__ int line_of(int j) const {
        return VECTORS ? lane_index() % LANES_ACROSS * LINES + j : lane_index() % LANES_ACROSS + LANES_ACROSS * j;
    }
    __device__ bool has_line(int j) const { return first_line + line_of(VECTORS ? 0 : j) < job.count; }

    __device__ void load(Run (&runs)[LINES], int k) const {
        const float* source = job.source + matrix * job.batch_step + k * job.k_step + first_line + line_of(0);
#pragma unroll
        for (int i = 0; i < RUN; ++i, source += job.k_step) {
            if constexpr (VECTORS) {
                const float4 values = k + i < job.k && has_line(0) ? *reinterpret_cast<const float4*>(source) : float4{};
                runs[0][i] = values.x, runs[1][i] = values.y, runs[2][i] = values.z, runs[3][i] = values.w;
            } else {
#pragma unroll
                for (int j = 0; j < LINES; ++j) runs[j][i] = k + i < job.k && has_line(j) ? source[LANES_ACROSS * j] : 0;
            }
        }
    }

public:
    __device__ Strip(const Splitting& job, u32 block)
        : job(job), block(block), chunk(block / job.strips % job.chunks), matrix(block / job.strips / job.chunks),
          first_line(block % job.strips * STRIP),
          first_k(chunk * job.chunk_length + threadIdx.x / 32 * PART_GROUP + lane_index() / LANES_ACROSS * RUN),
          end(min(job.padded(), (chunk + 1) * job.chunk_length)) {}

    // Leaves each warp's part of the survey of each line.
    __device__ void survey(Surveys& surveys) const {
        Survey own[LINES];
#pragma unroll 1
        for (int k = first_k; k < end; k += STEP) {
            Run runs[LINES];
            load(runs, k);
#pragma unroll
            for (int i = 0; i < LINES * RUN; ++i) own[i % LINES].add(runs[i % LINES][i / LINES]);
        }
#pragma unroll
        for (int j = 0; j < LINES; ++j) {
            own[j].join_lanes(LANES_ACROSS);
            if (lane_index() < LANES_ACROSS) surveys[threadIdx.x / 32][line_of(j)] = own[j];
        }
    }

    // The same from what survey_f32 has left.
    __device__ void collect(Surveys& surveys) const {
        Survey own;
        for (u32 other = threadIdx.x / 32; other < job.chunks; other += WARPS)
            own.add(job.surveys[i64(block + (other - chunk) * job.strips) * STRIP + lane_index()]);
        surveys[threadIdx.x / 32][lane_index()] = own;
    }

    __device__ void split(Surveys& surveys) const {
        __shared__ float factors[STRIP];
        if (job.chunks == 1) survey(surveys);
        else collect(surveys);
        __syncthreads();
        const i64 first_index = i64(matrix) * job.count + first_line;
        if (threadIdx.x < STRIP) {
            const Line line = total(surveys).line();
            if (chunk == 0 && first_line + threadIdx.x < job.count) job.lines[first_index + threadIdx.x] = line;
            factors[threadIdx.x] = inverse(line.root);
        }
        __syncthreads();
#pragma unroll 1
        for (int k = first_k + (end - 1 - first_k) / STEP * STEP; k >= first_k && k < end; k -= STEP) {
            Run runs[LINES];
            load(runs, k);
#pragma unroll
            for (int j = 0; j < LINES; ++j)
                if (has_line(j)) store_parts(job, first_index + line_of(j), k, runs[j], factors[line_of(j)]);
        }
    }

    // By the first warp, a line to a lane.
    static __device__ Survey total(const Surveys& surveys) {
        Survey sum;
#pragma unroll 4
        for (int warp = 0; warp < WARPS; ++warp) sum.add(surveys[warp][threadIdx.x]);
        return sum;
    }
};

// Whether elements like one of C, picked by `sample`, would be in doubt too often to compute them one by one.
__device__ inline void forecast(const Splitting& a, const Splitting& b, const Forecasting& job, u32 sample, Surveys& surveys) {
    __shared__ double squares[WARPS];
    // Multiples of irrational numbers spread evenly, and fall in step with no pattern of the matrices.
    const auto line_in = [&](const Splitting& operand, u32 fraction) {
        return operand.source + i64(sample) * job.batch / Outlook::SAMPLES * operand.batch_step
               + __umulhi((sample + 1) * fraction, operand.count) * operand.line_step;
    };
    const float *row = line_in(a, 0xC13FA9A9), *column = line_in(b, 0x91E10DA5);
    Survey of_row, of_column;
    double sum = 0;
#pragma unroll 8
    for (int k = threadIdx.x; k < a.k; k += THREADS) {
        const float x = row[k * a.k_step], y = column[k * b.k_step];
        const double term = double(x) * y;
        of_row.add(x), of_column.add(y), sum += term * term;
    }
    of_row.join_lanes(), of_column.join_lanes();
    for (int mask = 16; mask; mask /= 2) sum += __shfl_xor_sync(~0u, sum, mask);
    const int warp = threadIdx.x / 32;
    if (lane_index() == 0) surveys[0][warp] = of_row, surveys[1][warp] = of_column, squares[warp] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
#pragma unroll 1
    for (int other = 1; other < WARPS; ++other)
        of_row.add(surveys[0][other]), of_column.add(surveys[1][other]), sum += squares[other];
    const Line lines[2] = {of_row.line(), of_column.line()};
    const double root = double(lines[0].root) * lines[1].root, limit = least_trusted(lines[0], lines[1]) * root * root;
    // With random signs, one element in 300 is under 2^-8 of the root of its squared terms.
    job.outlook->failed[sample] = !(limit * limit <= 0x1p-16 * sum);
    if (sample == 0) job.outlook->any_doubts = job.outlook->finished_tiles = 0;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
split_f32(const __grid_constant__ Splitting a, const __grid_constant__ Splitting b, const Forecasting forecasting) {
    __shared__ __align__(16) char memory[sizeof(Surveys)];
    Surveys& surveys = reinterpret_cast<Surveys&>(memory);
    ptx::wait_for_previous_kernel();
    const u64 thread = u64(blockIdx.x) * THREADS + threadIdx.x, threads = u64(gridDim.x) * THREADS;
    for (u64 i = thread; i < forecasting.tiles; i += threads) forecasting.outlook->tiles()[i].count = 0;
    for (u64 i = thread; i < forecasting.counters; i += threads) forecasting.arrivals[i] = 0;
    if (blockIdx.x < Outlook::SAMPLES) return forecast(a, b, forecasting, blockIdx.x, surveys);

    // B first: where it is not K-major, as in the usual NN, its blocks are the long ones.
    const u32 index = blockIdx.x - Outlook::SAMPLES, block = index < b.blocks ? index : index - b.blocks;
    const Splitting& job = index < b.blocks ? b : a;
    if (job.block_lines == STRIP) job.aligned() ? Strip<true>(job, block).split(surveys) : Strip<false>(job, block).split(surveys);
    else job.aligned() ? split_along<true>(job, block, surveys) : split_along<false>(job, block, surveys);
}

// In the reverse of split_f32's order, which then starts on what is still in L2.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
survey_f32(const __grid_constant__ Splitting a, const __grid_constant__ Splitting b) {
    __shared__ __align__(16) char memory[sizeof(Surveys)];
    Surveys& surveys = reinterpret_cast<Surveys&>(memory);
    const u32 index = gridDim.x - 1 - blockIdx.x, of_b = b.chunks > 1 ? b.blocks : 0, block = index < of_b ? index : index - of_b;
    const Splitting& job = index < of_b ? b : a;
    ptx::wait_for_previous_kernel();
    job.aligned() ? Strip<true>(job, block).survey(surveys) : Strip<false>(job, block).survey(surveys);
    __syncthreads();
    if (threadIdx.x < STRIP) job.surveys[i64(block) * STRIP + threadIdx.x] = Strip<true>::total(surveys);
}
