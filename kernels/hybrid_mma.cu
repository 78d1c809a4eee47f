// Step 6 without wgmma: the three products of hybrid.cu through mma.sync, on compute capability 8.0 and up.
//
// mma.sync returns to registers, so the CUDA cores can take over after every 16 of K at no cost in registers.
#include "common/compensated.cuh"
#include "common/hybrid_epilogue.cuh"
#include "common/mma_blocks.cuh"
#include "common/mma_accumulators.cuh"

struct HybridWarp : MmaAccumulators {
    // A step takes 16 high parts, and their low parts from the second half of the K tile.
    static constexpr int STEP_K = 32, COPY_STEPS = 1, HIGH = 0, LOW = 1;
    using KTileA = KTile<TILE_M, true, 0>;
    using KTileB = KTile<TILE_N, true, 0>;

    struct Fragments {
        u32 a[2][DOWN][4], b[2][ACROSS / 2][4];

        __device__ void load(const KTileA& k_tile_a, const KTileB& k_tile_b, int row, int column, int k) {
#pragma unroll
            for (int part = HIGH; part <= LOW; ++part) {
#pragma unroll
                for (int i = 0; i < DOWN; ++i) load_block<false>(a[part][i], k_tile_a, row, 16 * i, k / 2 + 32 * part);
#pragma unroll
                for (int j = 0; j < ACROSS / 2; ++j)
                    load_block<true>(b[part][j], k_tile_b, column, 16 * j, k / 2 + 32 * part);
            }
        }
    };

    float runs[DOWN][ACROSS][4] = {};  // without COMPENSATED, each lives for one multiplication

    __device__ void multiply(const Fragments& fragments) {
        for_each_block([&](float(&block)[4], int i, int j) {
            float(&run)[4] = runs[i][j];
            const auto add_product = [&](float(&sum)[4], int part_a, int part_b) {
                const u32* b = &fragments.b[part_b][j / 2][j % 2 * 2];
                ptx::mma_16x8x16<f16>(sum, fragments.a[part_a][i], b[0], b[1]);
            };
            float cross[4] = {};
            add_product(cross, LOW, HIGH), add_product(cross, HIGH, LOW);
#pragma unroll
            for (int x = 0; x < 4; ++x) run[x] += cross[x] * (1 / LOW_SCALE);
            add_product(run, HIGH, HIGH);
#pragma unroll
            for (int x = 0; x < 4; ++x) {
                if constexpr (COMPENSATED) fold(block[x], run[x]);
                else block[x] += run[x], run[x] = 0;
            }
        });
    }

    __device__ void store(const Problem& p, const Tile& tile, int row, int column, char*) const {
#pragma unroll
        for (int i = 0; i < DOWN; ++i) HybridEpilogue<WARP_N>(p, tile, row + 16 * i, column).store(accumulators[i][0]);
    }
};

extern "C" __global__ void __maxnreg__(REGISTERS) ENTRY(const Problem p) {
    run_pipeline<HybridWarp>(p);
}
