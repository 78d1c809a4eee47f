// mma_f64.cu for Hopper, fed as wgmma.cu is: one thread has TMA fill a ring of K tiles, and eight warps multiply.
//
// wgmma has no f64, so the products are still mma.sync's. But the warps copy nothing and never wait for each other,
// a tile's sides can be any multiples of 16, and the next tile's first K tiles arrive while this one is stored.
#include "common/cursor.cuh"
#include "common/schedule.cuh"
#include "common/store.cuh"
#include "ptx/dependent_launch.cuh"
#include "ptx/mma_sync.cuh"
#include "ptx/tma.cuh"
#include "ptx/warpgroup.cuh"

// A warp takes every WARPS_M-th strip of eight rows, and every WARPS_N-th strip of eight columns.
constexpr int WARPS = WARPS_M * WARPS_N, ROW_STEP = 8 * WARPS_M, COLUMN_STEP = 8 * WARPS_N;
constexpr int DOWN = TILE_M / ROW_STEP / 2, ACROSS = TILE_N / COLUMN_STEP, STEPS = TILE_K / 4;
static_assert(WARPS == 8 && ROW_STEP % 16 == 0 && COLUMN_STEP % 16 == 0 && TILE_K == 16);

// One K tile of A or B, in swizzled rows of 16 values: a row for each line, or else a box of TILE_K rows for each 16 lines.
template <int EXTENT, bool K_MAJOR> struct alignas(1024) KTile {
    double values[EXTENT * TILE_K];

    // Of the line `strip` + `line`, where `strip` is a constant multiple of 16.
    __device__ double at(int strip, u32 line, u32 k) const {
        const u32 row = K_MAJOR ? line : line / 16 * TILE_K + k, column = K_MAJOR ? k : line % 16;
        return (values + row * 16 + (column ^ row % 8 * 2))[strip * TILE_K];
    }

    // Only lines `inside` the matrix are loaded. Stale ones feed accumulators that are never stored.
    static __device__ int bytes(int inside) { return (K_MAJOR ? inside : ceil_div(inside, 16) * 16) * 128; }

    __device__ void load(const ptx::TensorMap& map, ptx::Barrier& filled, int matrix, int start, int inside, int k) {
        if (K_MAJOR) return ptx::load_box<1>(values, filled, map, matrix, start, k);
#pragma unroll 1
        for (int line = 0; line < inside; line += 16)
            ptx::load_box<1>(values + line * TILE_K, filled, map, matrix, k, start + line);
    }
};

struct Stage {
    KTile<TILE_M, A_K_MAJOR> a;
    KTile<TILE_N, B_K_MAJOR> b;
};

struct Ring {
    Stage stages[STAGES];
    ptx::Barrier filled[STAGES], emptied[STAGES];
};
static_assert(sizeof(Ring) <= SHARED_BYTES);

struct Fragments {
    double a[2 * DOWN], b[ACROSS];

    // The terms can come in any order. In this one, half a warp reads 32 different banks in either layout.
    __device__ void load(const Stage& stage, int row, int column, int step) {
        const u32 line = lane_index() / 4, k = (lane_index() % 2 * 3 + lane_index() / 2 % 2 * 12) ^ 2 * step;
#pragma unroll
        for (int i = 0; i < 2 * DOWN; ++i) a[i] = stage.a.at(ROW_STEP * i, row + line, k);
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) b[j] = stage.b.at(COLUMN_STEP * j, column + line, k);
    }

    // In a zigzag, so that each multiplication reuses an operand of the one before.
    __device__ void multiply(double (&accumulators)[DOWN][ACROSS][4]) const {
#pragma unroll
        for (int i = 0; i < DOWN; ++i) {
#pragma unroll
            for (int step = 0; step < ACROSS; ++step) {
                const int j = i % 2 ? ACROSS - 1 - step : step;
                ptx::mma_16x8x4_f64(accumulators[i][j], a[2 * i], a[2 * i + 1], b[j]);
            }
        }
    }
};

__device__ inline void consume(const Problem& p, Ring& ring, int warp) {
    const int row = warp / WARPS_N * 8, column = warp % WARPS_N * 8;
    Cursor cursor;
    u32 held = STAGES;  // none yet
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        if (schedule.starts_index()) record_start(p.stamps, schedule.index);
        double accumulators[DOWN][ACROSS][4] = {};
        Fragments fragments[2];
        ring.filled[cursor.stage].wait(cursor.parity);
        fragments[0].load(ring.stages[cursor.stage], row, column, 0);
#pragma unroll 1
        for (int left = ceil_div(schedule.tile().k_length, TILE_K); left > 0; --left) {
            // An arrival can overtake loads from shared memory, and ptxas moves it ahead of the multiplications that
            // wait for them. So a stage is released only in the next turn of the loop, or TMA may overwrite it too soon.
            __syncwarp();
            if (held < STAGES && lane_index() == 0) ring.emptied[held].arrive();
            held = cursor.stage;
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                // The ring turns one step early, so the last multiplication hides the next K tile's first loads.
                if (step == STEPS - 1 && left > 1) cursor.advance(), ring.filled[cursor.stage].wait(cursor.parity);
                fragments[(step + 1) % 2].load(ring.stages[cursor.stage], row, column, (step + 1) % STEPS);
                fragments[step % 2].multiply(accumulators);
            }
        }
        cursor.advance();

        if (schedule.reduce<2>(reinterpret_cast<double(&)[DOWN * ACROSS * 4]>(accumulators))) {
            // From the lane's own corner, or the compiler would keep every element's place in a register.
            Tile tile = schedule.tile();
            tile.row += row + lane_index() / 4, tile.column += column + lane_index() % 4 * 2;
            const TileStore<2> output(p, tile);
#pragma unroll
            for (int i = 0; i < 2 * DOWN; ++i) {
#pragma unroll
                for (int j = 0; j < ACROSS; ++j)
                    output.store(ROW_STEP * i, COLUMN_STEP * j, accumulators[i / 2][j] + i % 2 * 2);
            }
        }
        record_end(p.stamps, schedule.index);
    }
}

// A K-major operand's `edge` map has a box of just the lines that its last tile has. The producer is a whole warpgroup,
// so that it can give the consumers its registers.
extern "C" __global__ void __maxnreg__(REGISTERS)
ENTRY(const __grid_constant__ ptx::TensorMap a, const __grid_constant__ ptx::TensorMap a_edge,
      const __grid_constant__ ptx::TensorMap b, const __grid_constant__ ptx::TensorMap b_edge,
      const __grid_constant__ Problem p) {
    extern __shared__ __align__(1024) char memory[];
    Ring& ring = *reinterpret_cast<Ring*>(memory);
    const int warp = warp_index();
    if (warp == WARPS && ptx::elect_one()) {
        ptx::prefetch(a), ptx::prefetch(b);
#pragma unroll
        for (int i = 0; i < STAGES; ++i) ring.filled[i].init(1), ring.emptied[i].init(WARPS);
        ptx::publish_barriers();
    }
    __syncthreads();
    ptx::wait_for_previous_kernel();
    if (warp < WARPS) {
        ptx::grow_registers<232>();
        return consume(p, ring, warp);
    }
    ptx::shrink_registers<40>();
    if (warp > WARPS || !ptx::elect_one()) return;
    Cursor cursor;
    for (Schedule schedule(p); schedule.has_tile(); schedule.advance()) {
        const Tile tile = schedule.tile();
        const int rows = min(p.m - tile.row, TILE_M), columns = min(p.n - tile.column, TILE_N);
#pragma unroll 1
        for (u32 k = tile.k_start; k < tile.k_start + tile.k_length; k += TILE_K, cursor.advance()) {
            Stage& stage = ring.stages[cursor.stage];
            ptx::Barrier& filled = ring.filled[cursor.stage];
            ring.emptied[cursor.stage].wait(cursor.parity ^ 1);
            filled.arrive_expecting(stage.a.bytes(rows) + stage.b.bytes(columns));
            stage.a.load(rows < TILE_M ? a_edge : a, filled, tile.input, tile.row, rows, k);
            stage.b.load(columns < TILE_N ? b_edge : b, filled, tile.input, tile.column, columns, k);
        }
    }
}
