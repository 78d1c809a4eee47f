// Step 2: a GEMM on the CUDA cores alone, in f32 or f64.
//
// The bottleneck is instruction issue: a scheduler starts one instruction per clock, and each one that is
// not an FMA is lost. So a thread keeps a large patch of C in registers and, for each k, multiplies a
// column of A by a row of B: an 8x16 patch takes 128 FMAs for 6 loads from shared memory.
//
// Shared memory holds A[k][m] and B[k][n], whatever the layout in global memory, so that one load fetches
// 16 bytes of a column or a row. common/pipeline.cuh keeps it filled, here and on the next two steps.
#include "common/compensated.cuh"
#include "common/pipeline.cuh"
#include "common/store.cuh"

struct SimtWarp {
    // The lanes form a 4x8 grid, and each owns every 4th vector down and every 8th across.
    static constexpr int LANES_M = 4, LANES_N = 8, DOWN = WARP_M / LANES_M, ACROSS = WARP_N / LANES_N;
    static constexpr int STEP_K = 1, COPY_STEPS = TILE_K - 1, STREAM_K_RUN = 1;
    using KTileA = KTile<TILE_M, false, VECTOR>;
    using KTileB = KTile<TILE_N, false, VECTOR>;
    using Vector = Pack<Element, VECTOR>;

    // Shared memory serves a 16-byte load at twice the rate when lanes 1 or 2 apart ask for the same
    // address, so the lane's bits go to the row and the column in turn.
    static __device__ int lane_m() { return (lane_index() >> 1 & 1) | (lane_index() >> 3 & 2); }
    static __device__ int lane_n() { return (lane_index() & 1) | (lane_index() >> 1 & 6); }

    struct Fragments {
        Vector a[DOWN / VECTOR], b[ACROSS / VECTOR];

        __device__ void load(const KTileA& k_tile_a, const KTileB& k_tile_b, int row, int column, int k) {
#pragma unroll
            for (int i = 0; i < DOWN / VECTOR; ++i)
                a[i] = *(const Vector*)k_tile_a.at(LANES_M * VECTOR * i, k, row + VECTOR * lane_m(), 0);
#pragma unroll
            for (int j = 0; j < ACROSS / VECTOR; ++j)
                b[j] = *(const Vector*)k_tile_b.at(LANES_N * VECTOR * j, k, column + VECTOR * lane_n(), 0);
        }
    };

    Sum accumulators[DOWN][ACROSS] = {}, runs[DOWN][ACROSS] = {};  // the runs only with COMPENSATED

    // The two register banks cannot deliver three operands at the full rate. In a zigzag each FMA shares
    // one with the FMA before, and takes it from the reuse cache. ptxas keeps this order only at -O1.
    __device__ void multiply(const Fragments& fragments) {
#pragma unroll
        for (int i = 0; i < DOWN; ++i) {
#pragma unroll
            for (int step = 0; step < ACROSS; ++step) {
                const int j = i % 2 ? ACROSS - 1 - step : step;
                Sum& sum = COMPENSATED ? runs[i][j] : accumulators[i][j];
                sum += fragments.a[i / VECTOR][i % VECTOR] * fragments.b[j / VECTOR][j % VECTOR];
            }
        }
    }

#if COMPENSATED
    __device__ void end_run() {
#pragma unroll
        for (int i = 0; i < DOWN * ACROSS; ++i) {
            float &sum = accumulators[i / ACROSS][i % ACROSS], &run = runs[i / ACROSS][i % ACROSS];
            fold(sum, run);
            run = isfinite(sum) ? run : 0;  // or an Inf would turn into NaN
        }
    }
#endif

    // One by one: a vector store needs neighbouring registers, which would put each sum in its operand's bank.
    __device__ void store(const Problem& p, const Tile& tile, int row, int column, char*) const {
        const TileStore<1> output(p, tile);
#pragma unroll
        for (int i = 0; i < DOWN; ++i) {
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                const int down = row + (i / VECTOR * LANES_M + lane_m()) * VECTOR + i % VECTOR;
                const int across = column + (j / VECTOR * LANES_N + lane_n()) * VECTOR + j % VECTOR;
                Sum value = accumulators[i][j];
                if (FALLBACK && down < output.rows && across < output.columns)
                    value = p.hybrid.finished(value, tile.input, tile.row + down, tile.column + across);
                output.store(down, across, &value);
            }
        }
    }
};

extern "C" __global__ void __maxnreg__(REGISTERS) ENTRY(const Problem p) {
    run_pipeline<SimtWarp>(p);
}
